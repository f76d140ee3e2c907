//! Connects to a server, or to the cluster that it turns out to be part of.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::{TcpSettings, socket2::TcpKeepalive};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo, IntoConnectionInfo,
    RedisError, RedisResult, TlsCertificates, Value,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

/// Shorter than the time after which load balancers forget a silent connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Certificates and a key, as PEM text.
#[derive(Default, Deserialize)]
pub struct Tls {
    ca: Option<String>,
    cert: Option<String>,
    key: Option<String>,
}

impl Tls {
    fn certificates(self) -> Result<Option<TlsCertificates>, String> {
        let pem = |text: String| text.trim_start_matches('\u{feff}').as_bytes().to_vec();
        let (root_cert, cert, key) = (self.ca.map(pem), self.cert.map(pem), self.key.map(pem));
        for (name, text) in [("ca", &root_cert), ("cert", &cert)] {
            if text.as_ref().is_some_and(|text| CertificateDer::from_pem_slice(text).is_err()) {
                return Err(format!("`{name}` holds no PEM certificate. Pass the file's content, not its path"));
            }
        }
        if cert.is_some() != key.is_some() {
            return Err("`cert` and `key` go together".into());
        }
        let client_tls = cert.zip(key).map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        Ok((root_cert.is_some() || client_tls.is_some()).then_some(TlsCertificates { client_tls, root_cert }))
    }
}

#[derive(Clone)]
pub enum Link {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Link {
    pub async fn send(mut self, command: &Cmd) -> RedisResult<Value> {
        match &mut self {
            Self::Server(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}

pub struct Dialer {
    client: Client,
    certificates: Option<TlsCertificates>,
    /// The nodes that the cluster last named, so that it can be found again without the one in the URL.
    nodes: Vec<ConnectionInfo>,
    timeout: Duration,
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true).set_keepalive(TcpKeepalive::new().with_time(KEEPALIVE))
}

impl Dialer {
    /// An error never quotes the URL, which may hold a password.
    pub fn new(url: &str, tls: Tls, timeout: Duration) -> Result<Self, String> {
        const EXPECTED: &str = "`url` must look like redis://user:password@host:6379/0, or rediss://… for TLS, with \
                                any / ? # or % in the password percent-encoded";
        // Such a character ends the host early, and part of the password would be taken for it.
        let parsed = redis::parse_redis_url(url).filter(|url| {
            url.fragment().is_none()
                && !(url.has_host() && [url.path(), url.query().unwrap_or("")].concat().contains('@'))
        });
        let info = parsed.ok_or(EXPECTED)?.into_connection_info().map_err(|error| format!("{EXPECTED} ({error})"))?;
        let info = info.set_tcp_settings(tcp_settings());
        let certificates = tls.certificates()?;
        let client = match &certificates {
            Some(_) if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) => {
                return Err("`ca`, `cert` and `key` need a rediss:// URL".into());
            }
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        };
        let client = client.map_err(|error| format!("`ca`, `cert` or `key` cannot be used: {error}"))?;
        Ok(Self { client, certificates, nodes: Vec::new(), timeout })
    }

    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    pub fn database(&self) -> i64 {
        self.client.get_connection_info().redis_settings().db()
    }

    /// A server that does not know a command quotes its arguments, which for `AUTH` are the credentials.
    pub fn explain(&self, error: &RedisError) -> String {
        let text = error.to_string();
        match self.client.get_connection_info().redis_settings().password() {
            Some(password) if !password.is_empty() => {
                text.replace(&format!("'{password}'"), "'…'").replace(&format!("`{password}`"), "`…`")
            }
            _ => text,
        }
    }

    pub async fn dial(&mut self) -> RedisResult<Link> {
        if self.nodes.is_empty() {
            // The batch's deadline bounds both.
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            let server = Link::Server(self.client.get_multiplexed_async_connection_with_config(&config).await?);
            self.learn_nodes(&server).await;
            if self.nodes.is_empty() {
                return Ok(server);
            }
        }
        let seeds = self.nodes.iter().chain([self.client.get_connection_info()]).cloned();
        // One node that hangs must leave time to reach the others.
        let mut builder =
            ClusterClient::builder(seeds).connection_timeout(self.timeout / 4).tcp_settings(tcp_settings());
        builder = builder.retries(3).min_retry_wait(10).max_retry_wait(50);
        if let Some(certificates) = &self.certificates {
            builder = builder.certs(certificates.clone());
        }
        let cluster = Link::Cluster(builder.build()?.get_async_connection().await?);
        self.learn_nodes(&cluster).await;
        Ok(cluster)
    }

    /// A server that is on its own refuses the question.
    async fn learn_nodes(&mut self, link: &Link) {
        let Ok(Value::Array(ranges)) = link.clone().send(redis::cmd("CLUSTER").arg("SLOTS")).await else { return };
        let nodes =
            ranges.iter().filter_map(Value::as_sequence).flatten().filter_map(|node| match node.as_sequence()? {
                [Value::BulkString(host), Value::Int(port), ..] => Some((str::from_utf8(host).ok()?, *port as u16)),
                _ => None,
            });
        let seed = self.client.get_connection_info();
        let like_seed = |(name, number): (&str, u16)| {
            let mut address = seed.addr().clone();
            if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address
                && !name.is_empty()
            {
                (*host, *port) = (name.into(), number);
            }
            seed.clone().set_addr(address)
        };
        self.nodes = nodes.collect::<std::collections::BTreeSet<_>>().into_iter().map(like_seed).collect();
    }
}
