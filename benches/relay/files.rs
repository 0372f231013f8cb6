//! Files, beside rsync through an SSH jump host.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::ferry::Ferry;
use crate::figure::Figure;
use crate::rsync::Rsync;

const ROUNDS: usize = 5;
const GIB: u64 = 1 << 30;

/// Copies its first argument into the folder that is its second.
type Contender<'a> = (&'a str, &'a dyn Fn(&Path, &Path) -> Result<()>);

pub(crate) fn large(root: &Path) -> Result<Vec<Figure>> {
    let source = root.join("large.bin");
    write_noise(&source, GIB)?;
    let (ferry, rsync) = (Ferry::start(root)?, Rsync::start(root)?);
    let [ours, plain, synced, on_aes] = race(
        &source,
        &ferry.inbox(),
        &[
            ("ferry", &|from, _| ferry.send(from)),
            ("rsync", &|from, to| rsync.copy(from, to, &[], None)),
            ("rsync --fsync", &|from, to| rsync.copy(from, to, &["--fsync"], None)),
            ("rsync, SSH on AES-GCM", &|from, to| rsync.copy(from, to, &[], Some("aes128-gcm@openssh.com"))),
        ],
    )?;
    let beside = |peer, theirs| Figure::race("1 GiB of random bytes", &ours, peer, theirs);
    Ok(vec![
        beside("rsync", &plain).at_least(2.0).at_least(3.0),
        beside("`rsync --fsync`", &synced),
        beside("rsync, SSH on AES-GCM", &on_aes),
    ])
}

pub(crate) fn small(root: &Path) -> Result<Vec<Figure>> {
    let source = root.join("small");
    for folder in (0..100).map(|number| source.join(format!("{number:02}"))) {
        fs::create_dir_all(&folder)?;
        (0..200).try_for_each(|number| write_noise(&folder.join(format!("{number:03}.bin")), 4 << 10))?;
    }
    let (ferry, rsync) = (Ferry::start(root)?, Rsync::start(root)?);
    let [ours, theirs] = race(
        &source,
        &ferry.inbox(),
        &[
            ("ferry", &|from, _| ferry.send(from)),
            ("rsync --fsync", &|from, to| rsync.copy(from, to, &["--fsync"], None)),
        ],
    )?;
    let what = "20,000 files of 4 KiB";
    Ok(vec![Figure::race(what, &ours, "`rsync --fsync`", &theirs).at_least(2.0), ferry.peak(what)?.at_most(100.0)])
}

pub(crate) fn memory(root: &Path) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for size in [1, 10] {
        let root = TempDir::new_in(root)?;
        let (source, ferry) = (root.path().join("large.bin"), Ferry::start(root.path())?);
        write_noise(&source, size * GIB)?;
        ferry.send(&source)?;
        figures.push(ferry.peak(&format!("{size} GiB"))?.at_most(100.0));
        ensure!(digest(&source)? == digest(&ferry.inbox().join("large.bin"))?, "the copy differs");
    }
    Ok(figures)
}

/// Takes turns, checks every copy, and returns each contender's times.
fn race<const N: usize>(source: &Path, target: &Path, contenders: &[Contender<'_>; N]) -> Result<[Vec<f64>; N]> {
    let (expected, copy) = (digest(source)?, target.join(source.file_name().unwrap_or_default()));
    let mut times = [const { Vec::new() }; N];
    for round in 0..ROUNDS {
        for (turn, (name, contender)) in contenders.iter().enumerate() {
            // Nobody pays for what the one before left unwritten.
            rustix::fs::sync();
            let began = Instant::now();
            contender(source, target)?;
            times[turn].push(began.elapsed().as_secs_f64());
            ensure!(digest(&copy)? == expected, "{name}'s copy differs");
            // Deleting many files slows ext4's next creations, so folders are only moved aside.
            if copy.is_dir() {
                fs::rename(&copy, source.with_extension(format!("{round}.{turn}")))?
            } else {
                fs::remove_file(&copy)?
            }
        }
    }
    Ok(times)
}

pub(crate) fn write_noise(path: &Path, bytes: u64) -> Result<()> {
    let noise = blake3::Hasher::new().update(path.as_os_str().as_encoded_bytes()).finalize_xof();
    std::io::copy(
        &mut std::io::BufReader::with_capacity(bytes.min(1 << 20) as usize, noise.take(bytes)),
        &mut File::create(path)?,
    )?;
    Ok(())
}

pub(crate) fn digest(root: &Path) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
        let entry = entry?;
        hasher.update(entry.file_name().as_encoded_bytes());
        if entry.file_type().is_file() {
            hasher.update_reader(File::open(entry.path())?)?;
        }
    }
    Ok(hasher.finalize())
}
