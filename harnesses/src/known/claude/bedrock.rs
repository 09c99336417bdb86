//! Claude Code on Amazon Bedrock, by its Invoke API or by Mantle.

use crate::Variables;
use crate::launch::LaunchBuilder;

pub struct BedrockService {
    pub switch: &'static str,
    pub base_url: &'static str,
    /// Stops Claude Code from signing.
    skip_auth: &'static str,
    name: &'static str,
    /// The host, with `{}` for the region, and the path.
    address: (&'static str, &'static str),
}

pub const SERVICES: [BedrockService; 2] = [
    BedrockService {
        switch: "CLAUDE_CODE_USE_BEDROCK",
        base_url: "ANTHROPIC_BEDROCK_BASE_URL",
        skip_auth: "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        name: "bedrock",
        address: ("bedrock-runtime.{}.amazonaws.com", ""),
    },
    BedrockService {
        switch: "CLAUDE_CODE_USE_MANTLE",
        base_url: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        skip_auth: "CLAUDE_CODE_SKIP_MANTLE_AUTH",
        name: "mantle",
        address: ("bedrock-mantle.{}.api.aws", "/anthropic"),
    },
];

impl BedrockService {
    /// Points Claude Code at the proxy, unless it would send a signature that only holds for its own bytes.
    pub fn route(&self, setup: &mut LaunchBuilder, variables: Variables) {
        let usual_url = || self.url_in(&setup.proxy.aws_region(&variables)?);
        let Some(url) = variables.get(self.base_url).cloned().or_else(usual_url) else {
            return setup.cannot_route("Amazon Bedrock", "its region is unknown; set AWS_REGION");
        };
        let has_token = variables.contains_key("AWS_BEARER_TOKEN_BEDROCK");
        let is_signed_here = !has_token && setup.proxy.signs_for(&url);
        if !has_token && !is_signed_here && !variables.contains_key(self.skip_auth) {
            let why = format!(
                "its requests are signed. Set AWS_BEARER_TOKEN_BEDROCK, or let longhaul hold your AWS credentials and \
                 sign, by adding this to its settings:\n\n[upstreams.{}]\nurl = {url:?}\naws.sign = true\n",
                self.name
            );
            return setup.cannot_route("Amazon Bedrock", &why);
        }
        let Some(routed) = setup.route(self.base_url, &url) else {
            return;
        };
        setup.launch.variables.insert(self.base_url, routed);
        if is_signed_here {
            setup.launch.variables.insert(self.skip_auth, "1".into());
            setup.launch.aws = variables;
        }
    }

    fn url_in(&self, region: &str) -> Option<String> {
        let (host, path) = self.address;
        let is_name = region
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_name.then(|| format!("https://{}{path}", host.replace("{}", region)))
    }
}
