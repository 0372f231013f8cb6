//! A slow or distant line between this machine and a network namespace. It needs root.
//!
//! It carries IP packets between two TUN devices, so the kernel's own TCP meets its delay, its rate and its losses.

use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tun_tap::{Iface, Mode};

use crate::succeed;

/// From the block that is set aside for benchmarks.
pub(crate) const NEAR_ADDRESS: &str = "198.18.0.1";
const FAR_ADDRESS: &str = "198.18.0.2";

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) megabits: f64,
    pub(crate) round_trip: Duration,
}

pub(crate) struct LongLine {
    pub(crate) namespace: String,
    near_device: String,
}

impl LongLine {
    pub(crate) fn lay(shape: Shape) -> Result<Self> {
        let [near, far] = [(); 2].map(|()| Iface::without_packet_info("ferry%d", Mode::Tun).map(Arc::new));
        let (near, far) = (near?, far?);
        let line = Self { namespace: format!("ferry-bench-{}", std::process::id()), near_device: near.name().into() };
        let (namespace, far_device) = (&line.namespace, far.name());
        ip(&format!("netns add {namespace}"))?;
        ip(&format!("link set {far_device} netns {namespace}"))?;
        for (place, device, own, other) in [
            (String::new(), near.name(), NEAR_ADDRESS, FAR_ADDRESS),
            (format!("-n {namespace}"), far_device, FAR_ADDRESS, NEAR_ADDRESS),
        ] {
            ip(&format!("{place} address add {own} peer {other} dev {device}"))?;
            ip(&format!("{place} link set {device} txqueuelen 10000 up"))?;
        }
        carry(Arc::clone(&near), Arc::clone(&far), shape);
        carry(far, near, shape);
        Ok(line)
    }
}

impl Drop for LongLine {
    /// The threads end with their devices.
    fn drop(&mut self) {
        let _ = ip(&format!("link delete {}", self.near_device));
        let _ = ip(&format!("netns delete {}", self.namespace));
    }
}

/// As a router would, it queues one round trip's worth of packets, and drops any more.
fn carry(from: Arc<Iface>, to: Arc<Iface>, Shape { megabits, round_trip }: Shape) {
    let (enter, leave) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let (mut buffer, mut free_at) = ([0; 1500], Instant::now());
        while let Ok(length) = from.recv(&mut buffer) {
            let now = Instant::now();
            if free_at <= now + round_trip {
                free_at = free_at.max(now) + Duration::from_secs_f64(length as f64 * 8e-6 / megabits);
                let _ = enter.send((free_at + round_trip / 2, buffer[..length].to_vec()));
            }
        }
    });
    thread::spawn(move || {
        for (due, packet) in leave {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.send(&packet);
        }
    });
}

fn ip(arguments: &str) -> Result<()> {
    succeed(Command::new("ip").args(arguments.split_whitespace())).map(drop)
}
