use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;

const JOB: &str = "[source]\npath = \"out\"\nsettle = \"1s\"\n[target]\nto = \"hq:files\"\n";
const NODE: &str = "name = \"plant\"\n[connections.erp]\nurl = \"sqlite:erp.db\"\n\
                    [inboxes.back]\npath = \"back\"\nallow = [\"hq\"]\n";

/// The folders of plant, dmz and hq, with the project's own `routes.toml`. Plant has a job, `docs`.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        let mut routes = include_str!("../../../routes.toml").replace("${DMZ_ADDRESS}", "192.0.2.7:7400");
        for name in ["plant", "dmz", "hq"] {
            let key = keys::init(&site.folder(name), name).unwrap();
            routes = routes.replace(&format!("${{{}_KEY}}", name.to_uppercase()), &key.to_string());
        }
        ["plant", "dmz", "hq"].iter().for_each(|name| fs::write(site.folder(name).routes_toml(), &routes).unwrap());
        fs::write(site.folder("plant").node_toml(), NODE).unwrap();
        fs::write(site.folder("plant").jobs().join("docs.toml"), JOB).unwrap();
        site
    }

    fn folder(&self, name: &str) -> Folder {
        Folder::new(&self.0.path().join(name)).unwrap()
    }

    /// Changes one of plant's files, and returns its new text.
    fn edit(&self, file: &str, change: impl FnOnce(String) -> String) -> String {
        let path = self.folder("plant").path().join(file);
        let text = change(fs::read_to_string(&path).unwrap());
        fs::write(path, &text).unwrap();
        text
    }

    fn load(&self, name: &str) -> Result<(Setup, Vec<Job>), ConfigError> {
        let (folder, snapshot) = (self.folder(name), Snapshot::take(&self.folder(name)));
        let setup = snapshot.setup(&folder)?;
        let jobs = snapshot.jobs(&folder, &setup)?.into_values().collect::<Result<_, _>>()?;
        Ok((setup, jobs))
    }
}

/// Replaces `old` with `new`, and expects an error that names the file, the last line of `new`, and `advice`.
#[track_caller]
fn assert_refused(file: &str, old: &str, new: &str, advice: &str) {
    let (site, mut line) = (Site::new(), 0);
    site.edit(file, |text| {
        line = 1 + (text[..text.find(old).unwrap()].to_owned() + new).matches('\n').count();
        text.replacen(old, new, 1)
    });
    let error = site.load("plant").unwrap_err().to_string();
    assert!(error.contains(&format!("{file}:{line}: ")) && error.contains(advice), "{new}: {error}");
}

#[test]
fn reports_take_a_twentieth_of_a_thin_link() {
    let site = Site::new();
    let gap = || site.load("plant").unwrap().0.oversight.packet_gap.as_secs();
    assert_eq!(gap(), 0);
    site.edit("routes.toml", |text| text.replace("\nfrom = \"hq\"", "\nfrom = \"hq\"\nrate = \"64KiB/s\""));
    // Plant shares that link with the dmz.
    assert_eq!(gap(), 10);
}

#[test]
fn an_unknown_key_names_its_line_and_the_nearest() {
    assert_refused("node.toml", "allow", "alow", "did you mean `allow`");
    assert_refused("node.toml", "[inboxes", "[inbox", "did you mean `inboxes`");
    assert_refused("routes.toml", "packet_size", "packet_sise", "did you mean `packet_size`");
    assert_refused("routes.toml", "# rate", "Rate", "did you mean `rate`");
    assert_refused("jobs/docs.toml", "settle", "setle", "did you mean `settle`");
}

#[test]
fn an_unknown_name_names_its_line_and_the_nearest() {
    assert_refused("routes.toml", "to = \"dmz\"", "to = \"dnz\"", "did you mean `dmz`");
    assert_refused("jobs/docs.toml", "hq:", "hk:", "did you mean `hq`");
    assert_refused("jobs/docs.toml", "settle = \"1s\"", "after_send = \"delet\"", "did you mean `delete`");
    let file_source = "path = \"out\"\nsettle = \"1s\"";
    assert_refused("jobs/docs.toml", file_source, "tables = [\"*\"]\nconnection = \"epr\"", "did you mean `erp`");
}

#[test]
fn a_bad_value_shows_a_good_one() {
    assert_refused("routes.toml", "\"16KiB\"", "\"big\"", "like \"16KiB\"");
    assert_refused("routes.toml", "\"16KiB\"", "\"1GiB\"", "between 2KiB and 256KiB");
    assert_refused("routes.toml", "# rate = \"5MiB/s\"", "rate = \"5Mb/s\"", "bits");
    assert_refused("routes.toml", "# rate = \"5MiB/s\"", "rate = \"0MiB/s\"", "above zero");
    assert_refused("routes.toml", "# window = \"22:00-06:00\"", "window = \"night\"", "like \"22:00-06:00\"");
    assert_refused("routes.toml", "192.0.2.7:7400", "192.0.2.7", "host and port");
    assert_refused("jobs/docs.toml", "\"1s\"", "\"soon\"", "like \"10s\"");
    assert_refused("jobs/docs.toml", "hq:files", "hq", "NODE:INBOX");
}

#[test]
fn a_value_without_its_quotes_and_unit_shows_a_good_one() {
    assert_refused("jobs/docs.toml", "\"1s\"", "5", "like \"10s\"");
    assert_refused("routes.toml", "\"192.0.2.7:7400\"", "7400", "host and port");
}

#[test]
fn a_key_of_the_other_kind_of_job_is_refused() {
    assert_refused("jobs/docs.toml", "settle = \"1s\"", "tables = [\"*\"]", "`tables` in a job that sends files");
}

#[test]
fn no_path_may_expose_the_nodes_own_files() {
    for path in ["\".\"", "\"..\"", "\"data/spool\"", "\"x/../jobs\""] {
        assert_refused("node.toml", "\"back\"", path, "expose");
        assert_refused("jobs/docs.toml", "\"out\"", path, "expose");
    }
}

#[test]
fn an_error_never_shows_a_password() {
    for url in ["\"postgress://u:hunter2@h/d\"", "\"postgres://u:hunter2@h:port/d\"", "postgres://u:hunter2@h/d"] {
        let site = Site::new();
        site.edit("node.toml", |text| text.replace("\"sqlite:erp.db\"", url));
        let error = site.load("plant").unwrap_err().to_string();
        assert!(error.contains("node.toml:3") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn variables_are_filled_in() {
    let site = Site::new();
    site.edit("node.toml", |text| text.replace("\"back\"", "\"${CARGO_PKG_NAME}/$${x}\""));
    let inbox = format!("{:?}", site.load("plant").unwrap().0.inboxes["back"]);
    assert!(inbox.contains("/ferry-node/${x}\""), "{inbox}");
    assert_refused("node.toml", "erp.db", "${FERRY_NEVER_SET}", "FERRY_NEVER_SET is not set");
    assert_refused("node.toml", "erp.db", "${OPEN", "no closing brace");
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let site = Site::new();
    let meaning = |(setup, jobs): (Setup, Vec<Job>)| (setup.network.routes_hash, setup.inboxes, jobs);
    let before = meaning(site.load("plant").unwrap());
    for file in ["node.toml", "routes.toml", "jobs/docs.toml", "node.key"] {
        site.edit(file, |text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(meaning(site.load("plant").unwrap()), before);
    site.edit("node.toml", |text| text.replace("allow", "alow"));
    assert_eq!(site.load("plant").unwrap_err().line, Some(6));
}

#[test]
fn the_examples_are_valid() {
    let (site, examples) = (Site::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples"));
    fs::remove_file(site.folder("plant").jobs().join("docs.toml")).unwrap();
    for name in ["plant", "dmz", "hq"] {
        let (folder, example) = (site.folder(name), examples.join(name));
        fs::copy(example.join("node.toml"), folder.node_toml()).unwrap();
        let jobs: Vec<_> = example.join("jobs").read_dir().into_iter().flatten().flatten().collect();
        jobs.iter().for_each(|job| _ = fs::copy(job.path(), folder.jobs().join(job.file_name())).unwrap());
        assert_eq!(site.load(name).unwrap().1.len(), jobs.len());
    }
}

#[test]
fn a_bad_key_about_time_names_its_line_and_the_remedy() {
    for (keys, advice) in [
        ("every = \"1h\"\nschedule = \"0 2 * * *\"", "`every` and `schedule` both say when"),
        ("after = \"docs\"\nwatch = true", "keep one"),
        ("every = \"10ms\"", "\"1s\" or more"),
        ("schedule = \"0 2 31 4 *\"", "never fires"),
        ("schedule = \"0 0 2 * * ? 2001\"", "never fires"),
        ("schedule = \"nightly\"", "like \"0 2 * * MON-FRI\""),
        ("at = \"2027-01-05\"", "like \"2027-01-05 02:00\""),
        ("at = \"2027-02-30 02:00\"", "like \"2027-01-05 02:00\""),
        ("at = \"05/01/27 02:00\"", "like \"2027-01-05 02:00\""),
        ("retries = \"3\"", "expected a whole number"),
        ("after = []", "names no job"),
        ("after = \"doc\"", "no job of this node"),
        ("after = \"docs\"", "waits for itself: docs after docs"),
        ("missed = \"skip\"", "is for `at`, `every` and `schedule`"),
        ("time_zone = \"Beijing\"", "like \"Asia/Shanghai\""),
        ("retries = 101", "0 to 100"),
        ("timeout = \"0s\"", "\"1s\" or more"),
        ("rate = 200", "\"2000rows/s\""),
        ("rate = \"0rows/s\"", "above zero"),
        ("rate = \"200rows/s\"", "files, which have no rows"),
        ("rate = { day = \"1MiB/s\" }", "or `default`"),
        ("rate = { \"08:00-20:00\" = \"1MiB/s\", \"19:59-02:00\" = \"unlimited\" }", "overlap"),
    ] {
        let site = Site::new();
        site.edit("jobs/docs.toml", |text| format!("{keys}\n{text}"));
        let error = site.load("plant").unwrap_err();
        assert!(error.line == Some(keys.lines().count()) && error.message.contains(advice), "{keys}: {error}");
    }
    assert_refused("node.toml", "name = \"plant\"", "name = \"plant\"\nmax_runs = 0", "1 or more");
}

#[test]
fn at_is_read_in_the_jobs_zone_even_where_the_clocks_change() {
    for (at, instant) in [
        ("\"2127-01-05 02:00\"", "2127-01-05T01:00:00Z"),
        ("\"2127/1/5 2:00\"", "2127-01-05T01:00:00Z"),
        ("2127-01-05T02:00:00", "2127-01-05T01:00:00Z"),
        ("\"2127-01-05T02:00+08:00\"", "2127-01-04T18:00:00Z"),
        ("\"2127-03-30 02:15\"", "2127-03-30T01:00:00Z"),
        ("\"2127-10-26 02:15\"", "2127-10-26T00:15:00Z"),
    ] {
        let site = Site::new();
        site.edit("jobs/docs.toml", |text| format!("at = {at}\ntime_zone = \"Europe/Berlin\"\n{text}"));
        assert_eq!(site.load("plant").unwrap().1[0].next_runs(2), [instant.parse().unwrap()], "{at}");
    }
}

#[test]
fn a_preview_takes_today_from_the_jobs_zone() {
    let today_in = |zone: &str| {
        let (site, query) = (Site::new(), "SELECT CAST(:today AS TEXT) AS day FROM ready");
        let source = rusqlite::Connection::open(site.folder("plant").path().join("erp.db")).unwrap();
        source.execute_batch("CREATE TABLE ready AS SELECT 1 AS id").unwrap();
        site.edit("jobs/docs.toml", |_| {
            format!(
                "time_zone = \"{zone}\"\n[source]\nconnection = \"erp\"\nquery = \"{query}\"\n\
                 [target]\nto = \"hq:rows\"\ntable = \"days\"\nwrite = \"replace\"\n"
            )
        });
        crate::preview::preview(&site.folder("plant"), "docs", &Options::default(), 1).unwrap().stages.remove(0).rows
    };
    // They are 25 hours apart.
    assert!(today_in("Pacific/Pago_Pago") < today_in("Pacific/Kiritimati"));
}

const ARCHIVE: &str = "[source]\nconnection = \"erp\"\nmode = \"archive\"\ntables = [\"orders\"]\n\
                       where = \"closed\"\n[target]\nto = \"hq:rows\"\n";
const CHILDREN: &str = "children = [{ table = \"item\", on = { order_id = \"id\" }, children = [\n\
                        { table = \"refund\", on = { item_id = \"id\" } }] }]";

/// Plant with a second database, `standby`, these `[[exports]]`, and `job` as its one job.
fn load_archive(exports: &str, job: &str) -> Result<(Setup, Job), ConfigError> {
    let site = Site::new();
    site.edit("node.toml", |text| format!("{text}[connections.standby]\nurl = \"postgres://s/erp\"\n{exports}"));
    site.edit("node.toml", |text| text.replace("sqlite:erp.db", "postgres://p/erp"));
    site.edit("jobs/docs.toml", |_| job.to_owned());
    site.load("plant").map(|(setup, mut jobs)| (setup, jobs.remove(0)))
}

fn archive_with(keys: &str) -> String {
    ARCHIVE.replace("[target]", &format!("{keys}\n[target]"))
}

#[test]
fn a_bad_key_of_an_archive_names_its_line_and_the_remedy() {
    for (keys, advice) in [
        ("batch = 0".into(), "1 or more"),
        ("delete = \"no\"".into(), "true or false"),
        ("max_lag = \"5s\"".into(), "name connections in `replicas`"),
        ("replicas = [\"stanby\"]".into(), "did you mean `standby`"),
        ("replicas = \"erp\"".into(), "the source itself"),
        ("split = { column = \"day\", by = \"mont\" }".into(), "did you mean `month`"),
        ("childen = []".into(), "did you mean `children`"),
        (CHILDREN.replace("item_id = \"id\"", ""), "nothing joins \"refund\""),
        (CHILDREN.replace("table = \"refund", "tabel = \"refund"), "did you mean `table`"),
    ] {
        let error = load_archive("", &archive_with(&keys)).unwrap_err();
        assert!(error.line == Some(5 + keys.lines().count()) && error.message.contains(advice), "{keys}: {error}");
    }
    for (job, advice) in [
        (archive_with("delete = true").replace("archive", "full"), "`delete` is for tables in mode \"archive\""),
        (format!("on_error = \"quarantine\"\n{ARCHIVE}"), "remove `on_error`"),
        (format!("{ARCHIVE}write = \"append\""), "remove the target's `write`"),
        (format!("{ARCHIVE}write = \"replace\""), "`write"),
    ] {
        let error = load_archive("", &job).unwrap_err().to_string();
        assert!(error.contains(advice), "{job}: {error}");
    }
}

#[test]
fn an_archive_from_the_monitor_stays_within_the_exports() {
    let export = |name: &str, terms: &str| format!("[[exports]]\nconnection = \"{name}\"\nto = \"hq\"\n{terms}\n");
    let objection = |exports: &str, keys: &str| {
        let job = archive_with(keys).replace("where = \"closed\"\n", "");
        load_archive(exports, &format!("from_monitor = \"\"\n{job}")).err().map(|error| error.message)
    };
    let (two, all) = (export("erp", "tables = [\"orders\", \"item\"]\nmodify = true"), export("erp", "modify = true"));
    let some_for_reading = two.clone() + &export("erp", "tables = \"refund\"");
    let lag = "replicas = \"standby\"";
    for (exports, keys, advice) in [
        (&export("erp", ""), "", "`modify = true`"),
        (&two, CHILDREN, "does not export the table \"refund\""),
        (&some_for_reading, CHILDREN, "`modify = true`"),
        (&all, lag, "does not export this connection"),
    ] {
        let objection = objection(exports, keys).unwrap_or_default();
        assert!(objection.contains(advice), "{keys}: {objection}");
    }
    assert_eq!(objection(&export("erp", ""), "delete = false"), None);
    assert_eq!(objection(&(all + &export("standby", "")), &format!("{CHILDREN}\n{lag}")), None);
}

#[test]
fn a_receipt_for_one_plan_of_an_archive_does_not_count_for_another() {
    let folder = Folder::new("/".as_ref()).unwrap();
    let fingerprint = |job: &str| load_archive("", job).unwrap().1.fingerprint(&folder);
    let original = fingerprint(ARCHIVE);
    for edited in [
        archive_with(CHILDREN),
        archive_with("delete = false"),
        ARCHIVE.replace("closed", "old"),
        ARCHIVE.replace("\"hq:rows\"", "[\"hq:rows\", \"hq:more\"]"),
        format!("{ARCHIVE}table = \"old_{{table}}\""),
        format!("{ARCHIVE}[[steps]]\ndrop = [\"note\"]"),
    ] {
        assert_ne!(fingerprint(&edited), original, "{edited}");
    }
    assert_eq!(fingerprint(&format!("rate = \"9rows/s\"\n{}", archive_with("batch = 9"))), original);
}

/// A job whose fingerprint changes with an upgrade sends everything again, or stops.
#[test]
fn fingerprints_are_pinned() {
    let pin = |job: &str| {
        let site = Site::new();
        site.edit("jobs/docs.toml", |_| job.to_owned());
        let Fingerprint { source, target } = site.load("plant").unwrap().1[0].fingerprint(&site.folder("plant"));
        format!("{source:016x} {target:016x}")
    };
    let archive = archive_with(CHILDREN) + "[[steps]]\ndrop = [\"note\"]";
    let plan = [
        r#"[["orders"],[],{"cursor":[],"where":"closed","key":[],"columns":[]},{},"#,
        r#"[{"table":"item","on":{"order_id":"id"},"children":"#,
        r#"[{"table":"refund","on":{"item_id":"id"},"children":[]}]}],"#,
        r#"false,null,[{"tables":[],"action":{"Drop":["note"]}}]]"#,
    ];
    assert_eq!(load_archive("", &archive).unwrap().1.archive_plan(), Some(plan.concat()));
    assert_eq!([pin(JOB), pin(&archive)], ["68e783d62af30423 457310787a080178", "a79649a8091acdf1 473dfa99b75a3cd0"]);
}

#[test]
fn a_job_reads_indexes_within_the_exports() {
    let load = |terms: &str, keys: &str| {
        let exports = format!(
            "[connections.find]\nurl = \"opensearch://f\"\n[[exports]]\nconnection = \"find\"\nto = \"hq\"\n{terms}"
        );
        let job = format!("from_monitor = \"\"\n[source]\nconnection = \"find\"\n{keys}\n[target]\nto = \"hq:rows\"");
        load_archive(&exports, &job).map(|(_, job)| job.deletes_rows()).map_err(|error| error.message)
    };
    let (logs, archive) =
        ("tables = \"logs-*\"", "indexes = \"logs-1\"\nmode = \"archive\"\nquery = '{\"match_all\":{}}'");
    assert_eq!((load(logs, "indexes = \"logs-20*\""), load("modify = true", archive)), (Ok(false), Ok(true)));
    for (terms, keys, advice) in [
        (logs, "indexes = \"l*\"", "keep within logs-*"),
        (&format!("{logs}\nmodify = true"), archive, "could read others"),
        ("", archive, "`modify = true`"),
        ("", "indexes = \"a\"\nwhere = \"b\"", "`where` in a job that reads a search cluster"),
    ] {
        let error = load(terms, keys).unwrap_err();
        assert!(error.contains(advice), "{keys}: {error}");
    }
}

#[test]
fn a_job_reads_topics_continuously_and_within_the_exports() {
    let site = Site::new();
    let kafka = "[connections.bus]\nurl = \"kafka://broker\"\n\
                 [[exports]]\nconnection = \"bus\"\ntables = [\"erp.*\"]\nto = \"hq\"\n";
    site.edit("node.toml", |text| text + kafka);
    let load = |source: &str| {
        site.edit("jobs/docs.toml", |_| {
            format!("[source]\nconnection = \"bus\"\n{source}\n[target]\nto = \"hq:rows\"")
        });
        site.load("plant").map(|(setup, mut jobs)| (setup.oversight.exports.allow(&jobs[0]), jobs.remove(0)))
    };
    let (is_exported, job) = load("topics = \"erp.hr.*\"\nenvelope = \"text\"").unwrap();
    assert!(is_exported && job.is_continuous() && job.appends());
    assert_eq!(job.check_options(&Options { reload: true, ..Options::default() }), Ok(()));
    assert!(!load("topics = \"erp*\"\nenvelope = \"canal\"").unwrap().0);
    for (source, advice) in [
        ("topics = \"a\"", "`envelope` is"),
        ("envelope = \"json\"", "no topics"),
        ("topics = \"a?\"\nenvelope = \"json\"", "pattern \"a?\""),
        ("topics = \"a\"\nenvelope = \"json\"\nmode = \"log\"", "`mode` in a job that reads topics"),
        ("topics = \"a\"\nenvelope = \"json\"\ntypes = { a = \"debezium.Day\" }", "is unknown"),
    ] {
        let error = load(source).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}
