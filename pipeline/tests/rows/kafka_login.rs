//! TLS and SASL, which the mock lacks. A front on loopback adds them, and passes all else on.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ferry_pipeline::testing::Envelope;
use ferry_pipeline::{Error, ErrorKind, Finding};
use ferry_test_servers::{Certificates, MockKafka};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::fixtures::Db;
use crate::kafka::{Consumer, brokers};
use crate::kafka_inbox::Publisher;

const METADATA: u8 = 3;
const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;
const AUTHENTICATION_FAILED: u8 = 58;

/// The server's side of SASL, for the user `ferry` with the password `p@ss`. OpenSSL does its sums.
#[derive(Default)]
struct Login {
    mechanism: String,
    /// SCRAM's first two messages.
    so_far: String,
    is_done: bool,
}

impl Login {
    /// `None` refuses the client.
    fn answer(&mut self, message: &str) -> Option<String> {
        let Some(digest) = self.mechanism.strip_prefix("SCRAM-") else {
            self.is_done = message == "\0ferry\0p@ss";
            return self.is_done.then(String::new);
        };
        if let Some(nonce) = message.strip_prefix("n,,n=ferry,r=") {
            let challenge = format!("r={nonce}more,s={},i=4096", STANDARD.encode("salt"));
            self.so_far = format!("{},{challenge}", &message[3..]);
            return Some(challenge);
        }
        let (rest, proof) = message.split_once(",p=")?;
        let (signed, digest) = (format!("{},{rest}", self.so_far), digest.replace('-', ""));
        let hmac = |key: &[u8], text: &str| {
            openssl(&format!("dgst -binary -{digest} -mac HMAC -macopt hexkey:{}", hex::encode(key)), text.as_bytes())
        };
        let options = format!("-kdfopt digest:{digest} -kdfopt pass:p@ss -kdfopt salt:salt -kdfopt iter:4096");
        let length = if digest == "SHA256" { 32 } else { 64 };
        let salted = openssl(&format!("kdf -binary -keylen {length} {options} PBKDF2"), b"");
        let key = hmac(&salted, "Client Key");
        let signature = hmac(&openssl(&format!("dgst -binary -{digest}"), &key), &signed);
        self.is_done = proof == STANDARD.encode(key.iter().zip(signature).map(|(a, b)| a ^ b).collect::<Vec<_>>());
        self.is_done.then(|| format!("v={}", STANDARD.encode(hmac(&hmac(&salted, "Server Key"), &signed))))
    }
}

fn openssl(arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new("openssl");
    let mut child = command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().stdout
}

/// Returns its address.
fn start_front(mock: SocketAddr, certificates: &Certificates) -> SocketAddr {
    let certificate = CertificateDer::from_pem_file(certificates.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(certificates.path("server.key")).unwrap();
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let front = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let client = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            thread::spawn(move || serve(client, front, mock));
        }
    });
    front
}

fn serve(mut client: impl Read + Write, front: SocketAddr, mock: SocketAddr) -> io::Result<()> {
    let (mut broker, mut login) = (TcpStream::connect(mock)?, Login::default());
    loop {
        let request = read_frame(&mut client)?;
        let (api, version, correlation) = (request[1], request[3], &request[4..8]);
        // After the name of the client.
        let body = &request[10 + usize::from(request[9])..];
        let mut response = match api {
            SASL_HANDSHAKE => {
                login.mechanism = String::from_utf8_lossy(&body[2..]).into();
                [correlation, b"\0\0\0\0\0\x03\0\x05PLAIN\0\x0dSCRAM-SHA-256\0\x0dSCRAM-SHA-512"].concat()
            }
            SASL_AUTHENTICATE => {
                let answer = login.answer(&String::from_utf8_lossy(&body[4..]));
                let (error, answer) = answer.map_or((AUTHENTICATION_FAILED, String::new()), |answer| (0, answer));
                let length = (answer.len() as u32).to_be_bytes();
                [correlation, &[0, error, 0xff, 0xff], &length, answer.as_bytes(), &[0; 8]].concat()
            }
            _ if login.is_done || api == API_VERSIONS => {
                write_frame(&mut broker, &request).and_then(|()| read_frame(&mut broker))?
            }
            _ => return Ok(()),
        };
        if api == API_VERSIONS && version < 3 {
            response[9] += 2;
            response.splice(10..10, [0, SASL_HANDSHAKE, 0, 1, 0, 1, 0, SASL_AUTHENTICATE, 0, 1, 0, 1]);
        }
        if api == METADATA {
            let [old, new] = [mock, front].map(|it| [&b"127.0.0.1\0\0"[..], &it.port().to_be_bytes()].concat());
            let at = response.windows(old.len()).position(|window| window == old).unwrap();
            response[at..at + new.len()].copy_from_slice(&new);
        }
        write_frame(&mut client, &response)?;
    }
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).and_then(|()| to.flush())
}

fn fault(url: &str) -> Error {
    match &brokers(url).check()[..] {
        [Finding::Fault(error)] => error.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn rows_travel_under_tls_and_a_login_and_not_without() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let certificates = Certificates::issue();
    let front = start_front(kafka.brokers.parse().unwrap(), &certificates);
    let authority = format!("&sslrootcert={}", certificates.path("ca.pem").display());
    let url = format!("kafka://ferry:p%40ss@{front}?sasl=plain&sslmode=verify-full{authority}");
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        let found = format!("{:?}", brokers(&url.replace("plain", mechanism)).check());
        assert!(found.contains("encrypted, and the server verified"), "{mechanism}: {found}");
    }

    let mut source = Db::sqlite();
    source.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    Publisher::new(&source, &url, Envelope::Debezium).run().unwrap();
    let mut consumer = Consumer::new(&url, Envelope::Debezium, "plant.t", Db::sqlite());
    consumer.run();
    assert_eq!(consumer.target.rows("t"), ["1", "2"]);

    for (url, kind, words) in [
        (url.replace("p%40ss", "hunter2"), ErrorKind::NotAllowed, "password"),
        (url.replace("=plain", "=scram-sha-256").replace("p%40ss", "hunter2"), ErrorKind::NotAllowed, "password"),
        (url.replace(&authority, ""), ErrorKind::Config, "sslrootcert"),
        (format!("kafka://{front}?sslmode=require"), ErrorKind::Unavailable, "`sasl`"),
    ] {
        let error = fault(&url);
        let text = error.to_string();
        assert!(error.kind == kind && text.contains(words) && !text.contains("hunter2"), "{url}: {error:?}");
    }
}

#[test]
fn a_cluster_that_is_down_is_worth_waiting_for() {
    let Some(kafka) = MockKafka::start(1) else { return };
    let url = kafka.url();
    drop(kafka);
    let error = fault(&url);
    assert!(error.kind == ErrorKind::Unavailable && error.cause.contains(&url), "{error:?}");
}
