//! What the checks saw.

use super::{Context, Decoder, Raw};
use crate::catalog::SiteId;
use crate::event::{Certainty, Check, EventKind, HostEnd, Queue, Seen};
use crate::model::{Direction, Freshness};
use accscope_wire::records::check::{Fresh, Observation, What};
use zerocopy::TryFromBytes;

#[derive(Default)]
pub struct Checks;

impl Decoder for Checks {
    fn decode(&mut self, record: Raw, context: &mut Context) -> Option<()> {
        let (observation, tail) = record.parts::<Observation>()?;
        let what = What::try_read_from_bytes(&[observation.what]).ok()?;
        let tail = tail.array::<u64>()?;
        let directive = context.site(record.head.pc);
        let mut site = directive;
        if !matches!(what, What::Became | What::Touched) && tail.first().is_some_and(|&pc| pc > 1) {
            let trail = tail.split(|&pc| pc == 0).next().unwrap_or_default();
            let access = context.look_up(|symbols, space, interner| {
                symbols.user_site_among(space, trail, interner)
            });
            site = if access == SiteId::UNKNOWN { directive } else { access };
        }
        let Observation { device, host, offset, bytes, cause, .. } = *observation;
        let (cause, seen) = (context.site(cause), seen(what, observation, tail, context)?);
        context.emit_at(
            site,
            EventKind::Check(Box::new(Check {
                device,
                host,
                offset,
                bytes,
                directive,
                cause,
                halves: observation.halves != 0,
                seen,
            })),
        );
        Some(())
    }
}

fn seen(
    what: What,
    observation: &Observation,
    tail: &[u64],
    context: &mut Context,
) -> Option<Seen> {
    let (flag, other) = (observation.detail != 0, observation.other);
    let certainty = match (observation.guessed, flag) {
        (0, _) => Certainty::Seen,
        (_, true) => Certainty::Likely,
        (_, false) => Certainty::Possible,
    };
    let redundant = |direction| Seen::Redundant { direction, round_trip: flag, nanoseconds: other };
    let touched = |deed: u64| {
        let triples = tail.as_chunks::<3>().0.iter().filter(|triple| triple[2] == deed);
        triples.map(|&[host, bytes, _]| host..host.saturating_add(bytes)).collect()
    };
    Some(match what {
        What::Became => {
            let offsets = tail.as_chunks::<2>().0.iter().map(|&[start, end]| start..end).collect();
            Seen::Became {
                state: freshness(Fresh::try_read_from_bytes(&[observation.detail]).ok()?),
                offsets,
            }
        }
        What::Touched => Seen::Touched {
            reads: touched(0),
            writes: touched(1),
            skims: touched(2),
            queue: flag.then_some(Queue(other as i32)),
        },
        What::HostReadStale => Seen::HostReadStale,
        What::HostReadUnwritten => Seen::HostReadUnwritten,
        What::HostRacedDownload => Seen::HostRaced { direction: Direction::Download, wrote: flag },
        What::HostRacedUpload => Seen::HostRaced { direction: Direction::Upload, wrote: flag },
        What::KernelReadStale => Seen::KernelReadStale { after: context.site(other), certainty },
        What::KernelReadReverted => {
            Seen::KernelReadReverted { upload: context.site(other), certainty }
        }
        What::KernelReadUnwritten => Seen::KernelReadUnwritten,
        What::CopiedBackUnwritten => {
            Seen::CopiedBackUnwritten { total: other, watched: observation.guessed == 0 }
        }
        What::Overran => Seen::Overran { wrote: flag },
        What::PastAllocation => Seen::PastAllocation,
        What::FollowedHostPointer | What::FollowedDeadPointer => {
            let dangling = what == What::FollowedDeadPointer;
            Seen::FollowedPointer { target: other, var: context.name_address(other), dangling }
        }
        What::FollowedMovedPointer => Seen::FollowedMovedPointer,
        What::ReadOverwritten => Seen::ReadOverwritten { download: context.site(other) },
        What::HostUsedDevice => Seen::HostUsedDevice { address: other, wrote: flag },
        What::KernelFault => Seen::KernelFault { address: other, wrote: flag },
        What::ReadOnlyDestination => Seen::ReadOnlyDestination,
        What::Freed => Seen::HostEnded(Some(HostEnd::Freed)),
        What::Reallocated => Seen::HostEnded(Some(HostEnd::Reallocated)),
        What::Unmapped => Seen::HostEnded(Some(HostEnd::Unmapped)),
        What::Returned => Seen::HostEnded(Some(HostEnd::Returned)),
        What::Kept => Seen::HostEnded(None),
        What::RedundantUpload => redundant(Direction::Upload),
        What::RedundantDownload => redundant(Direction::Download),
    })
}

fn freshness(state: Fresh) -> Option<Freshness> {
    match state {
        Fresh::Equal => Some(Freshness::Equal),
        Fresh::HostNewer => Some(Freshness::HostNewer),
        Fresh::DeviceNewer => Some(Freshness::DeviceNewer),
        Fresh::NeverWritten => Some(Freshness::NeverWritten),
        Fresh::Unknown => None,
    }
}
