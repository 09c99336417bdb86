//! What a setting accepts, and how its value is checked and shown.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use toml::Value;
use url::Url;

use crate::connection::ConnectionSettings;
use crate::error::suggest;

#[derive(Clone, Copy, Debug)]
pub(crate) enum ValueType {
    Boolean,
    Integer(i64, i64),
    Number(f64, f64),
    Choice(&'static [&'static str]),
    Text,
    Names,
    Folder,
    File,
    /// A name that is safe in a path, a label and a terminal.
    Word,
    Address,
    BaseUrl,
    /// A URL whose path may be a credential, as a chat webhook's is.
    SecretUrl,
    DatabaseUrl,
    ProxyUrl,
}

impl ValueType {
    /// Reads the text of a variable or flag. What does not parse stays a string, for `check` to refuse.
    pub(crate) fn read(self, text: &str) -> Value {
        let text = text.trim();
        let typed = match self {
            ValueType::Boolean => match text.to_ascii_lowercase().as_str() {
                "true" | "1" | "yes" | "on" => Some(Value::Boolean(true)),
                "false" | "0" | "no" | "off" => Some(Value::Boolean(false)),
                _ => None,
            },
            ValueType::Integer(..) => text.parse().ok().map(Value::Integer),
            ValueType::Number(..) => text.parse().ok().map(Value::Float),
            ValueType::Names => Some(
                text.split(',')
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .collect::<Vec<_>>()
                    .into(),
            ),
            _ => None,
        };
        typed.unwrap_or_else(|| text.into())
    }

    /// Gives the value in its normal form, or the rest of a sentence that starts with the key's name.
    /// A relative folder is taken from `base`.
    pub(crate) fn check(self, value: &Value, base: &Path) -> Result<Value, String> {
        self.normalise(value, base).ok_or_else(|| {
            let expected = self.expected();
            match (self, value.as_str()) {
                (
                    ValueType::BaseUrl
                    | ValueType::SecretUrl
                    | ValueType::DatabaseUrl
                    | ValueType::ProxyUrl,
                    _,
                ) => {
                    format!("must be {expected}")
                }
                (ValueType::Choice(names), Some(text)) => {
                    format!(
                        "must be {expected}, not {value}{}",
                        suggest(text, names.iter().copied())
                    )
                }
                (_, Some(text)) if self.normalise(&self.read(text), base).is_some() => {
                    format!(
                        "must be {expected}, not the string {value}; write {}",
                        self.read(text)
                    )
                }
                _ => format!("must be {expected}, not {value}"),
            }
        })
    }

    fn normalise(self, value: &Value, base: &Path) -> Option<Value> {
        let accepted = match (self, value) {
            (ValueType::Number(..), Value::Integer(whole)) => {
                return self.normalise(&Value::Float(*whole as f64), base);
            }
            (ValueType::Folder | ValueType::File, Value::String(text)) => {
                return Some(absolute(text, base)?.to_str()?.into());
            }
            (ValueType::BaseUrl, Value::String(text)) => {
                return is_base_url(text).then(|| text.trim().trim_end_matches('/').into());
            }
            (ValueType::Boolean, Value::Boolean(_)) => true,
            (ValueType::Integer(least, most), Value::Integer(whole)) => {
                (least..=most).contains(whole)
            }
            (ValueType::Number(least, most), Value::Float(number)) => {
                (least..=most).contains(number)
            }
            (ValueType::Choice(names), Value::String(text)) => names.contains(&text.as_str()),
            (ValueType::Text, Value::String(text)) => !text.is_empty(),
            (ValueType::Word, Value::String(text)) => {
                (1..=64).contains(&text.len())
                    && text
                        .chars()
                        .all(|c| c.is_alphanumeric() || "-_.@".contains(c))
            }
            (ValueType::Names, Value::Array(names)) => names.iter().all(Value::is_str),
            (ValueType::Address, Value::String(text)) => text.parse::<SocketAddr>().is_ok(),
            (ValueType::SecretUrl, Value::String(text)) => web_url(text).is_some(),
            (ValueType::DatabaseUrl, Value::String(text)) => {
                text.starts_with("postgres://") || text.starts_with("postgresql://")
            }
            (ValueType::ProxyUrl, Value::String(text)) => Url::parse(text).is_ok_and(|url| {
                url.has_host() && ConnectionSettings::PROXY_SCHEMES.contains(&url.scheme())
            }),
            _ => false,
        };
        accepted.then(|| value.clone())
    }

    fn expected(self) -> String {
        match self {
            ValueType::Boolean => "true or false".into(),
            ValueType::Integer(least, most) => format!("a whole number from {least} to {most}"),
            ValueType::Number(least, most) => format!("a number from {least} to {most}"),
            ValueType::Choice(names) => format!("one of {}", names.join(", ")),
            ValueType::Text => "a name in quotes".into(),
            ValueType::Names => r#"a list of names, such as ["read", "task"]"#.into(),
            ValueType::Folder => "a folder's path in quotes".into(),
            ValueType::File => "a file's path in quotes".into(),
            ValueType::Word => "a name of up to 64 letters, digits, `-`, `_`, `.` and `@`".into(),
            ValueType::Address => r#"an IP address and a port, such as "127.0.0.1:7811""#.into(),
            ValueType::BaseUrl => {
                "an http:// or https:// URL with no user, password or query".into()
            }
            ValueType::SecretUrl => "an http:// or https:// URL".into(),
            ValueType::DatabaseUrl => {
                "a postgres:// URL (leave it out to use the embedded store)".into()
            }
            ValueType::ProxyUrl => "an http://, https://, socks5:// or socks5h:// URL".into(),
        }
    }

    /// The value in TOML syntax, with any credential masked.
    pub(crate) fn show(self, value: &Value) -> String {
        let masked = match (self, value.as_str().map(Url::parse)) {
            (ValueType::SecretUrl, Some(Ok(url))) => {
                format!("{}/***", url.origin().ascii_serialization())
            }
            // An unescaped `/`, `?` or `#` in a password moves its tail into the later parts.
            (ValueType::DatabaseUrl | ValueType::ProxyUrl, Some(Ok(mut url)))
                if !url[url::Position::BeforePath..].contains('@') =>
            {
                let _ = url.set_password(url.password().map(|_| "***"));
                url.set_query(url.query().map(|_| "***"));
                url.into()
            }
            (ValueType::DatabaseUrl, _) => "postgres://***".into(),
            (ValueType::ProxyUrl, _) => "***".into(),
            _ => return value.to_string(),
        };
        Value::from(masked).to_string()
    }
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_base_url(text: &str) -> bool {
    web_url(text).is_some_and(|url| {
        url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    })
}

fn absolute(text: &str, base: &Path) -> Option<PathBuf> {
    if text.is_empty() {
        return None;
    }
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => etcetera::home_dir().ok()?.join(rest),
        Err(_) => base.join(text),
    };
    std::path::absolute(path).ok()
}
