//! Claude Code on Amazon Bedrock, by its Invoke API or by Mantle.

use tokio::runtime::Handle;

use super::setup::Setup;
use crate::host::blocking;
use crate::upstream::aws::Account;

pub struct Service {
    pub switch: &'static str,
    pub base_url: &'static str,
    /// Stops Claude Code from signing.
    skip_auth: &'static str,
    name: &'static str,
    /// The host, with `{}` for the region, and the path.
    address: (&'static str, &'static str),
}

pub const SERVICES: [Service; 2] = [
    Service {
        switch: "CLAUDE_CODE_USE_BEDROCK",
        base_url: "ANTHROPIC_BEDROCK_BASE_URL",
        skip_auth: "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
        name: "bedrock",
        address: ("bedrock-runtime.{}.amazonaws.com", ""),
    },
    Service {
        switch: "CLAUDE_CODE_USE_MANTLE",
        base_url: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        skip_auth: "CLAUDE_CODE_SKIP_MANTLE_AUTH",
        name: "mantle",
        address: ("bedrock-mantle.{}.api.aws", "/anthropic"),
    },
];

impl Service {
    /// Points Claude Code at the proxy, unless it would send a signature that only holds for its own bytes.
    pub fn route<'a>(&self, setup: &mut Setup, variable: impl Fn(&str) -> Option<&'a str>) {
        let account = Account::of_variables(|name| variable(name).map(String::from));
        let Some(url) = variable(self.base_url).map(String::from).or_else(|| self.usual_url(&account)) else {
            return setup.cannot_route("Amazon Bedrock", "its region is unknown; set AWS_REGION");
        };
        let has_token = variable("AWS_BEARER_TOKEN_BEDROCK").is_some();
        let is_signed_here = !has_token && setup.signs_for(&url);
        if !has_token && !is_signed_here && variable(self.skip_auth).is_none() {
            let why = format!(
                "its requests are signed. Set AWS_BEARER_TOKEN_BEDROCK, or let longhaul hold your AWS credentials and \
                 sign, by adding this to its settings:\n\n[upstreams.{}]\nurl = {url:?}\naws.sign = true\n",
                self.name
            );
            return setup.cannot_route("Amazon Bedrock", &why);
        }
        let Some(routed) = setup.route(self.base_url, &url) else { return };
        setup.variables.insert(self.base_url, routed);
        if is_signed_here {
            setup.variables.insert(self.skip_auth, "1".into());
            setup.run.egress.aws = account;
        }
    }

    fn usual_url(&self, account: &Account) -> Option<String> {
        let of_profile = || blocking(|| Handle::current().block_on(account.region_of_profile()));
        let region = account.region.clone().or_else(of_profile)?;
        let (host, path) = self.address;
        let is_name = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_name.then(|| format!("https://{}{path}", host.replace("{}", &region)))
    }
}
