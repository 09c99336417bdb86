//! Serves read-only tools over MCP, on standard input and output.
//!
//! rmcp's generic code is compiled in the crate that uses it, and is slow to optimise. This crate holds all of it and
//! is not optimised, so nothing that it exports may be generic or `async`.

use std::pin::Pin;
use std::sync::Arc;

use anyhow::Context;
use rmcp::model::{
    self, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
    object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

pub trait Tools: Send + Sync {
    fn list(&self) -> Vec<Tool>;

    /// It may block. The agent reads an error as the tool's result.
    fn answer(&self, tool: &str, arguments: Value) -> anyhow::Result<String>;
}

/// Ends when the client leaves.
pub fn serve(tools: Arc<dyn Tools>) -> Pin<Box<dyn Future<Output = anyhow::Result<()>>>> {
    Box::pin(async {
        let serving = Server(tools).serve(rmcp::transport::stdio()).await;
        serving
            .context("this command is for an MCP client, on standard input and output")?
            .waiting()
            .await?;
        Ok(())
    })
}

struct Server(Arc<dyn Tools>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("longhaul", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let described = self.0.list().into_iter().map(|tool| {
            let annotations = ToolAnnotations::new().read_only(true).open_world(false);
            model::Tool::new(tool.name, tool.description, object(tool.schema)).annotate(annotations)
        });
        Ok(ListToolsResult::with_all_items(described.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tools = self.0.clone();
        let answer = tokio::task::spawn_blocking(move || {
            tools.answer(&call.name, call.arguments.unwrap_or_default().into())
        });
        Ok(match answer
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}
