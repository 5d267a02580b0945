//! The pod's own certificate authority, and a certificate for each host that the agent calls.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use foldhash::HashMap;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs::kx_group},
    pki_types::PrivatePkcs8KeyDer,
    server::NoServerSessionStorage,
};
use time::{Duration, OffsetDateTime};

use crate::{policy::Host, sync::lock, upstream};

const FILE: &str = "authority.pem";
const CA_LIFE: Duration = Duration::days(3650);
const LEAF_LIFE: Duration = Duration::days(7);
const LEAF_RENEWAL: Duration = Duration::days(1);
const CLOCK_SKEW: Duration = Duration::hours(1);
const MOST_LEAVES: usize = 1024;

pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
    leaf_key: KeyPair,
    provider: Arc<CryptoProvider>,
    leaves: Mutex<HashMap<Host, (Arc<ServerConfig>, OffsetDateTime)>>,
}

impl Authority {
    pub fn ephemeral() -> anyhow::Result<Self> {
        Self::from_pem(&generate()?)
    }

    /// A restarted sidecar must keep its CA, since clients load their trust once.
    pub fn load_or_create(keys_dir: &Path) -> anyhow::Result<Self> {
        let path = keys_dir.join(FILE);
        let pem = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let (pem, mut file) = (generate()?, tempfile::NamedTempFile::new_in(keys_dir)?);
                file.write_all(pem.as_bytes())?;
                file.persist(&path).map(|_| pem).map_err(Into::into)
            }
            read => read,
        };
        Self::from_pem(&pem.with_context(|| format!("keeping the pod's CA in {}", path.display()))?)
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate
    }

    /// Each certificate names one host, so that no client reuses a connection for another.
    pub(super) fn server_config(&self, host: &Host, now: OffsetDateTime) -> anyhow::Result<Arc<ServerConfig>> {
        let mut leaves = lock(&self.leaves);
        if let Some((config, _)) = leaves.get(host).filter(|(_, made)| (*made..*made + LEAF_RENEWAL).contains(&now)) {
            return Ok(config.clone());
        }
        if leaves.len() >= MOST_LEAVES {
            leaves.clear();
        }
        let key = PrivatePkcs8KeyDer::from(self.leaf_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.leaf(host, now)?.into()], key.into())?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config.ignore_client_order = true;
        // Most of an agent's clients are processes that make one connection, so a ticket would be wasted work.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        let config = Arc::new(config);
        leaves.insert(host.clone(), (config.clone(), now));
        Ok(config)
    }

    fn leaf(&self, host: &Host, now: OffsetDateTime) -> anyhow::Result<rcgen::Certificate> {
        let mut leaf = params(&[host.as_str()], "Postern", now, LEAF_LIFE)?;
        (leaf.is_ca, leaf.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(leaf.signed_by(&self.leaf_key, &self.issuer)?)
    }

    fn from_pem(pem: &str) -> anyhow::Result<Self> {
        let (key, certificate) =
            pem.split_at(pem.find("-----BEGIN CERTIFICATE").context("the CA's file has no certificate")?);
        Ok(Self {
            issuer: Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?,
            certificate: certificate.into(),
            leaf_key: KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?,
            provider: Arc::new(loopback_provider()),
            leaves: Mutex::default(),
        })
    }
}

/// The key, then the certificate.
fn generate() -> anyhow::Result<String> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut ca = params(&[], "Postern sandbox CA", OffsetDateTime::now_utc(), CA_LIFE)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(key.serialize_pem() + &ca.self_signed(&key)?.pem())
}

fn params(hosts: &[&str], name: &str, now: OffsetDateTime, life: Duration) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + life);
    // The default is a hash of the key, which all leaves share.
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial)?;
    params.serial_number = Some(serial.to_vec().into());
    Ok(params)
}

/// These connections never leave the pod, so nobody can record them for a quantum computer: the cheapest groups do.
fn loopback_provider() -> CryptoProvider {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..upstream::provider() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leaf_is_reused_and_then_renewed_before_it_expires() {
        let (authority, host) = (Authority::ephemeral().unwrap(), Host::parse("a.test").unwrap());
        let now = OffsetDateTime::now_utc();
        let at = |later| authority.server_config(&host, now + later).unwrap();
        let first = at(Duration::ZERO);
        assert!(Arc::ptr_eq(&first, &at(Duration::hours(1))));
        assert!(!Arc::ptr_eq(&first, &at(LEAF_LIFE)));

        let leaf = authority.leaf(&host, now + LEAF_LIFE).unwrap();
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf.der()).unwrap();
        assert!(leaf.validity().is_valid_at((now + LEAF_LIFE + Duration::days(1)).into()));
    }

    #[test]
    fn a_restart_keeps_the_authority() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| Authority::load_or_create(folder.path()).unwrap());
        assert_eq!(first.certificate_pem(), second.certificate_pem());
    }
}
