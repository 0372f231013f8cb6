//! Disks that are really full. Mounting them needs root.

use crate::harness::*;

#[test]
fn a_full_origin_says_so_and_goes_on_when_there_is_room() {
    if !has_root() {
        return;
    }
    let [plant, dmz, hq] = trio();
    let (disk, file) = (SmallDisk::mount(plant.path("data"), 16), plant.write("a.bin", noise("a", 20 * MIB)));
    plant.start();
    disk.fill_but_for(0);
    assert_says(&plant.fails(1, "send a.bin hq:files"), &["full"]);

    disk.fill_but_for(2 * MIB);
    let _send = plant.spawn("send a.bin hq:files");
    plant.wait_for_log("is full");
    plant.crash();
    disk.free();
    start([&dmz, &hq]);
    plant.wait_until_idle();
    assert_same_file(&file, &hq.path("files/a.bin"));
    assert_eq!(plant.delivered(), ["a.bin"]);
}

#[test]
fn a_full_relay_says_so_restarts_and_still_relays() {
    if !has_root() {
        return;
    }
    let [plant, dmz, hq] = trio();
    let (disk, file) = (SmallDisk::mount(dmz.path("data"), 16), plant.write("a.bin", noise("a", 6 * MIB)));
    start([&dmz, &plant]);
    disk.fill_but_for(0);
    plant.ok("send --no-wait a.bin hq:files");
    dmz.wait_for_log("is full");
    dmz.stop();
    disk.fill_but_for(0);
    start([&dmz, &hq]);
    plant.wait_until_idle();
    assert_same_file(&file, &hq.path("files/a.bin"));
}

fn a_full_destination_tells_the_origin(folder: &str, room: usize, cause: &str) {
    let [plant, dmz, hq] = trio();
    let (disk, file) = (SmallDisk::mount(hq.path(folder), 16), plant.write("a.bin", noise("a", 5 * MIB)));
    start([&dmz, &hq, &plant]);
    disk.fill_but_for(room);
    assert_says(&plant.fails(1, "send a.bin hq:files"), &["hq:files", cause, "stays queued"]);
    assert_says(&hq.log(), &["refused", cause]);
    assert!(!hq.path("files/a.bin").exists());

    disk.free();
    plant.wait_until_idle();
    assert_same_file(&file, &hq.path("files/a.bin"));
    assert_eq!(hq.delivered(), ["a.bin"]);
    wait_for("no hidden leftovers", || names(&hq.path("files")) == ["a.bin"]);
}

#[test]
fn a_full_inbox() {
    if has_root() {
        a_full_destination_tells_the_origin("files", 2 * MIB, "No space left");
    }
}

#[test]
fn a_full_data_folder_at_the_destination() {
    if has_root() {
        a_full_destination_tells_the_origin("data", 0, "full");
    }
}
