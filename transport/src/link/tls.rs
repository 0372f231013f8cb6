//! TLS 1.3 with raw public keys. There are no certificates or authorities: a key is in `routes.toml` or it is nobody.

use std::io;
use std::sync::{Arc, LazyLock};

use ferry_platform::socket::Unsent;
use ferry_protocol::crypto::{PublicKey, SecretKey};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::BATCH_BYTES;

pub(super) type Stream = TlsStream<BufReader<TcpStream>>;

/// aws-lc has the post-quantum key exchange, and ring the faster AES on processors without AVX-512.
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let cipher_suites = rustls::crypto::ring::DEFAULT_CIPHER_SUITES.to_vec();
    CryptoProvider { cipher_suites, ..rustls::crypto::aws_lc_rs::default_provider() }.into()
});

pub(super) async fn connect(socket: TcpStream, own: &SecretKey, pinned: &[PublicKey]) -> io::Result<Stream> {
    let mut config = ClientConfig::builder_with_provider(Arc::clone(&PROVIDER))
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Pinned::new(pinned))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(certified(own)?)));
    (config.enable_sni, config.resumption) = (false, Resumption::disabled());
    let name = ServerName::from(socket.peer_addr()?.ip());
    let mut stream = TlsConnector::from(Arc::new(config)).connect(name, tune(socket)?).await?;
    stream.get_mut().1.set_buffer_limit(Some(2 * BATCH_BYTES));
    Ok(stream.into())
}

pub(super) async fn accept(socket: TcpStream, own: &SecretKey, pinned: &[PublicKey]) -> io::Result<Stream> {
    let mut config = ServerConfig::builder_with_provider(Arc::clone(&PROVIDER))
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Pinned::new(pinned))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(certified(own)?)));
    config.send_tls13_tickets = 0;
    let mut stream = TlsAcceptor::from(Arc::new(config)).accept(tune(socket)?).await?;
    stream.get_mut().1.set_buffer_limit(Some(2 * BATCH_BYTES));
    Ok(stream.into())
}

/// `None` if the process has no file to spare. The link then works, though commands may wait behind more data.
pub(super) fn unsent(stream: &Stream) -> Option<Unsent> {
    Unsent::of(stream.get_ref().0.get_ref()).ok()
}

/// The one of `keys` that the other side proved that it holds.
pub(super) fn proven_key(stream: &Stream, keys: &[PublicKey]) -> Option<PublicKey> {
    let shown = stream.get_ref().1.peer_certificates()?.first()?;
    keys.iter().copied().find(|key| key.link_key_der() == **shown)
}

/// Says what a failure means for an operator.
pub(super) fn explain(error: &io::Error) -> String {
    match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "it showed an unknown key, which this node's routes.toml does not name for such a link; if it is a real \
             node, install the same routes.toml on both"
                .to_owned()
        }
        Some(rustls::Error::AlertReceived(rustls::AlertDescription::AccessDenied)) => {
            "it does not accept this node's key; install the same routes.toml on both".to_owned()
        }
        Some(error @ rustls::Error::DecryptError) => format!("its bytes were altered on the way ({error})"),
        Some(other) => format!(
            "it does not speak Ferry's TLS ({other}); if it should be a node, check the `address` in routes.toml, and \
             that no proxy on the way ends TLS"
        ),
        None if error.kind() == io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
        None => error.to_string(),
    }
}

fn tune(socket: TcpStream) -> io::Result<BufReader<TcpStream>> {
    socket.set_nodelay(true)?;
    // rustls reads 4 KiB at a time.
    Ok(BufReader::with_capacity(128 << 10, socket))
}

fn certified(own: &SecretKey) -> io::Result<Arc<CertifiedKey>> {
    let key = PROVIDER.key_provider.load_private_key(PrivatePkcs8KeyDer::from(own.link_key_der()).into());
    Ok(Arc::new(CertifiedKey::new(vec![own.public().link_key_der().into()], key.map_err(io::Error::other)?)))
}

#[derive(Debug)]
struct Pinned(Vec<Vec<u8>>);

impl Pinned {
    fn new(keys: &[PublicKey]) -> Arc<Self> {
        Arc::new(Self(keys.iter().map(PublicKey::link_key_der).collect()))
    }

    fn verify(&self, shown: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        let is_pinned = self.0.iter().any(|key| **key == **shown);
        if is_pinned { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! verify_raw_ed25519_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let key = SubjectPublicKeyInfoDer::from(key.as_ref());
            verify_tls13_signature_with_raw_key(message, &key, signature, &PROVIDER.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.verify(shown).map(|()| ServerCertVerified::assertion())
    }

    verify_raw_ed25519_signatures!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.verify(shown).map(|()| ClientCertVerified::assertion())
    }

    verify_raw_ed25519_signatures!();
}
