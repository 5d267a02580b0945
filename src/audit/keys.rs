//! The two key pairs, in the PEM forms of RFC 8410 that OpenSSL reads and writes.
//!
//! A key file holds the current key first, and after it whatever old records still need.

use aws_lc_rs::{
    agreement::{self, X25519},
    digest::{SHA256, digest},
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::crypto::hpke::{HpkePrivateKey, HpkePublicKey};
use secrecy::{ExposeSecret, SecretBox, SecretString};

#[derive(Debug, thiserror::Error)]
#[error("it holds no {0} in PEM form")]
pub struct KeyError(&'static str);

/// The ledger's Ed25519 key, and the public halves of those before it.
pub struct Signer {
    seed: SecretBox<Raw>,
    pair: Ed25519KeyPair,
    public: Signers,
}

impl Signer {
    pub fn generate() -> Self {
        Self::new(random(), Vec::new())
    }

    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let seed = SIGNING_PRIVATE.read(text)?[0];
        Ok(Self::new(SecretBox::new(Box::new(seed)), SIGNING_PUBLIC.read(text).unwrap_or_default()))
    }

    pub fn to_pem(&self) -> SecretString {
        (SIGNING_PRIVATE.write([self.seed.expose_secret()]) + &SIGNING_PUBLIC.write(&self.public.0[1..])).into()
    }

    /// A new key. Of this one, only the public half is kept.
    pub fn rotated(&self) -> Self {
        Self::new(random(), self.public.0.clone())
    }

    pub fn public(&self) -> &Signers {
        &self.public
    }

    pub fn id(&self) -> String {
        id_of(&self.public.0[0])
    }

    pub(super) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> {
        self.pair.sign(message)
    }

    fn new(seed: SecretBox<Raw>, mut public: Vec<Raw>) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed.expose_secret()).expect("any 32 bytes are a seed");
        public.insert(0, pair.public_key().as_ref().try_into().expect("Ed25519 keys have 32 bytes"));
        Self { seed, pair, public: Signers(public) }
    }
}

/// The public keys whose signatures count.
#[derive(Clone, Debug)]
pub struct Signers(Vec<Raw>);

impl Signers {
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        SIGNING_PUBLIC.read(text).map(Self)
    }

    pub fn to_pem(&self) -> String {
        SIGNING_PUBLIC.write(&self.0)
    }

    pub(super) fn check(&self, id: &str, message: &[u8], signature: &[u8]) -> Result<(), String> {
        let key = self.0.iter().find(|key| id_of(*key) == id);
        let key = key.ok_or_else(|| format!("is signed by the key {id:?}, which is not among those given"))?;
        UnparsedPublicKey::new(&ED25519, key).verify(message, signature).map_err(|_| "has a false signature".into())
    }
}

/// The X25519 keys that open records.
pub struct Auditor(Vec<(Recipient, HpkePrivateKey)>);

impl Auditor {
    pub fn generate() -> Self {
        Self(vec![Self::pair(random().expose_secret())])
    }

    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        Ok(Self(AUDITOR_PRIVATE.read(text)?.iter().map(Self::pair).collect()))
    }

    pub fn to_pem(&self) -> SecretString {
        AUDITOR_PRIVATE.write(self.0.iter().map(|(_, private)| private.secret_bytes())).into()
    }

    /// A new key. The old ones stay, since they alone open the old records.
    pub fn rotated(mut self) -> Self {
        self.0.insert(0, Self::pair(random().expose_secret()));
        self
    }

    pub fn public(&self) -> &Recipient {
        &self.0[0].0
    }

    pub(super) fn find(&self, id: &str) -> Option<&HpkePrivateKey> {
        self.0.iter().find(|(public, _)| public.id() == id).map(|(_, private)| private)
    }

    fn pair(private: &Raw) -> (Recipient, HpkePrivateKey) {
        let public = x25519(private).compute_public_key().expect("every X25519 key has a public half");
        (Recipient(HpkePublicKey(public.as_ref().to_vec())), private.to_vec().into())
    }
}

/// The auditor's public key, to which records are sealed.
#[derive(Clone, Debug)]
pub struct Recipient(pub(super) HpkePublicKey);

impl Recipient {
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let key = HpkePublicKey(AUDITOR_PUBLIC.read(text)?[0].to_vec());
        // A point of small order parses, but nothing can be sealed to it. Any private key shows that, and a random one
        // would make every reader of the log wait for entropy.
        let (public, unusable) = (agreement::UnparsedPublicKey::new(&X25519, &key.0), "usable X25519 public key");
        agreement::agree(&x25519(&[1; 32]), public, KeyError(unusable), |_| Ok(()))?;
        Ok(Self(key))
    }

    pub fn to_pem(&self) -> String {
        AUDITOR_PUBLIC.write([&self.0.0])
    }

    pub fn id(&self) -> String {
        id_of(&self.0.0)
    }
}

type Raw = [u8; 32];

/// These keys have one length, so their DER is a fixed prefix and the key.
struct Form {
    name: &'static str,
    label: &'static str,
    prefix: &'static [u8],
}

const SIGNING_PRIVATE: Form = Form {
    name: "Ed25519 private key",
    label: "PRIVATE KEY",
    prefix: b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20",
};
const SIGNING_PUBLIC: Form = Form {
    name: "Ed25519 public key",
    label: "PUBLIC KEY",
    prefix: b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00",
};
const AUDITOR_PRIVATE: Form = Form {
    name: "X25519 private key",
    label: "PRIVATE KEY",
    prefix: b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x6e\x04\x22\x04\x20",
};
const AUDITOR_PUBLIC: Form = Form {
    name: "X25519 public key",
    label: "PUBLIC KEY",
    prefix: b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x6e\x03\x21\x00",
};

impl Form {
    /// Every key of this form in the text, and at least one.
    fn read(&self, text: &str) -> Result<Vec<Raw>, KeyError> {
        let blocks = pem::parse_many(text).map_err(|_| KeyError(self.name))?;
        let keys = blocks.iter().filter_map(|block| block.contents().strip_prefix(self.prefix)?.try_into().ok());
        Some(keys.collect::<Vec<Raw>>()).filter(|keys| !keys.is_empty()).ok_or(KeyError(self.name))
    }

    fn write(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
        let blocks = keys.into_iter().map(|key| Pem::new(self.label, [self.prefix, key.as_ref()].concat()));
        blocks.map(|block| pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF))).collect()
    }
}

fn x25519(private: &Raw) -> agreement::PrivateKey {
    agreement::PrivateKey::from_private_key(&X25519, private).expect("any 32 bytes are an X25519 key")
}

fn id_of(public: &[u8]) -> String {
    hex::encode(&digest(&SHA256, public).as_ref()[..8])
}

fn random() -> SecretBox<Raw> {
    SecretBox::init_with_mut(|key: &mut Raw| aws_lc_rs::rand::fill(key).expect("the system has randomness"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_nothing_can_be_sealed_to_is_refused() {
        let point = |first| AUDITOR_PUBLIC.write([[&[first][..], &[0; 31]].concat()]);
        assert_eq!([0, 1, 9].map(|first| Recipient::from_pem(&point(first)).is_ok()), [false, false, true]);
    }
}
