//! Files as people save them, and files that are something else.

use std::path::Path;

use ferry_import::testing::{Problem, problem_of};
use ferry_import::{Imported, Options};

use crate::{example, import_with, only, options};

/// Without the line that names the file.
fn body(name: &str, bytes: &[u8]) -> String {
    let Imported { toml, .. } = only(import_with(&[(name, bytes)], &options()).unwrap());
    toml.split_once('\n').unwrap().1.to_owned()
}

fn problem(bytes: &[u8]) -> Problem {
    problem_of(import_with(&[("old.json", bytes)], &options()).unwrap_err())
}

#[test]
fn the_examples_become_the_jobs_beside_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/import");
    let options = Options { connection: Some("erp".into()), to: Some(("hq".into(), "warehouse".into())), ..options() };
    let jobs = ["meters.json", "nightly.kjb"].map(|name| ferry_import::import(&folder.join(name), &options).unwrap());
    assert_eq!(jobs.concat().len(), folder.join("jobs").read_dir().unwrap().count());
    for job in jobs.concat() {
        assert_eq!((job.gaps.len(), &job.toml), (0, &example(&format!("jobs/{}.toml", job.name))));
    }
}

#[test]
fn xml_reads_alike_however_it_is_saved() {
    let text = example("orders.ktr");
    let clean = body("a.ktr", text.as_bytes());
    assert!(clean.contains("华东"));
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gbk = encoding_rs::GBK.encode(&text.replace("UTF-8", "GBK")).0.into_owned();
    let typed =
        [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), format!("\n{text}"), text.replace('华', "&#x534e;")];
    for saved in typed.map(String::into_bytes).into_iter().chain([utf16, gbk]) {
        assert_eq!(body("A.KTR", &saved), clean);
    }
}

#[test]
fn json_reads_as_datax_reads_it() {
    let text = example("meters.json");
    let clean = body("a.json", text.as_bytes());
    for typed in [
        format!("\u{feff}// 每晚\n/* \"job\" */{text}"),
        text.replace("\"kwh\"]", "\"kwh\", /* more */ ]").replace("\"channel\": 2", "\"channel\": ${n},"),
        text.replace("\"mysqlreader\"", "'mysqlreader'").replace('\n', "\r\n"),
    ] {
        assert_ne!(typed, text);
        assert_eq!(body("A.JSON", typed.as_bytes()), clean);
    }
    let over_lines = text.replace("\"where\": \"", "\"where\": \"a = '//, ]'\n\tAND ");
    assert!(body("a.json", over_lines.as_bytes()).contains("a = '//, ]'\n"));
}

#[test]
fn other_files_are_refused_with_the_cause() {
    assert!(matches!(problem(b""), Problem::Foreign));
    assert!(matches!(problem(b"<html/>"), Problem::Foreign));
    assert!(matches!(problem(b"{\"name\": \"package\"}"), Problem::Lacks(_)));
    assert!(matches!(problem(b"<job/>"), Problem::Lacks(_)));
    assert!(matches!(problem(b"{\"a\": \"\xb6\xab\"}"), Problem::Encoding("UTF-8")));
    assert!(matches!(problem(b"<?xml version='1.0' encoding='x'?><job/>"), Problem::UnknownEncoding));
    assert!(matches!(problem(b"<!DOCTYPE job [<!ENTITY a 'b'>]><job>&a;</job>"), Problem::Xml(_)));
    let said = problem(b"/*\n*/ {\"sql\": \"a\nb\",\n\"password\": hunter2}").to_string();
    assert!(said.contains("line 4") && !said.contains("hunter2"), "{said}");
}

#[test]
fn size_and_nesting_have_limits() {
    assert!(matches!(problem(&vec![b' '; (8 << 20) + 1]), Problem::Over(8, _)));
    let nested = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    assert!(matches!(problem(nested("<job>", "</job>", 100_000).as_bytes()), Problem::Over(64, _)));
    assert!(matches!(problem(nested("{\"a\":", "}", 100).as_bytes()), Problem::Over(64, _)));
    assert!(matches!(problem(nested("{\"a\":", "}", 100_000).as_bytes()), Problem::Json(_)));
    assert!(matches!(
        problem(format!("<transformation>{}</transformation>", "<step/>".repeat(501)).as_bytes()),
        Problem::Over(500, _)
    ));
}
