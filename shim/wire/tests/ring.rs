//! Checks the ring under every interleaving that the memory model allows.

use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread;

// The real source, which takes its atomics from the module above it.
#[allow(dead_code)]
#[path = "../src/ring.rs"]
mod ring;

type Ring = ring::Ring<[AtomicU64; 4]>;

fn write(ring: &Ring, words: &[u64]) {
    let wait = || {
        thread::yield_now();
        true
    };
    assert!(
        ring.write(words.len(), wait, |_, filler| words.iter().for_each(|&word| filler.push(word)))
    );
}

fn read(ring: &Ring, count: usize) -> Vec<Vec<u64>> {
    let (mut position, mut records) = (0, Vec::new());
    while records.len() < count {
        let mut record = Vec::new();
        match ring.read(position, &mut record) {
            Some(next) => {
                position = next;
                ring.consume(position);
                records.push(record);
            }
            None => thread::yield_now(),
        }
    }
    records
}

fn spawn(ring: &Arc<Ring>, work: fn(&Ring)) -> thread::JoinHandle<()> {
    let ring = ring.clone();
    thread::spawn(move || work(&ring))
}

#[test]
fn a_full_ring_makes_the_writer_wait_and_wraps() {
    loom::model(|| {
        let ring = Arc::new(Ring::default());
        const RECORDS: [&[u64]; 3] = [&[1], &[], &[2]];
        spawn(&ring, |ring| RECORDS.iter().for_each(|words| write(ring, words)));
        assert_eq!(read(&ring, 3), RECORDS);
    });
}

#[test]
fn records_of_two_writers_arrive_whole() {
    loom::model(|| {
        let ring = Arc::new(Ring::default());
        spawn(&ring, |ring| write(ring, &[1]));
        spawn(&ring, |ring| write(ring, &[2]));
        let mut records = read(&ring, 2);
        records.sort();
        assert_eq!(records, [[1], [2]]);
    });
}

#[test]
fn a_waiting_writer_overwrites_nothing_of_another() {
    loom::model(|| {
        let ring = Arc::new(Ring::default());
        write(&ring, &[7]);
        spawn(&ring, |ring| _ = ring.write(1, || false, |_, filler| filler.push(1)));
        let second = spawn(&ring, |ring| _ = ring.write(1, || false, |_, filler| filler.push(2)));
        let mut first = Vec::new();
        assert_eq!((ring.read(0, &mut first), first), (Some(2), vec![7]));
        ring.consume(2);
        second.join().unwrap();
    });
}

#[test]
fn the_reader_steps_over_a_dead_writer() {
    loom::model(|| {
        let ring = Ring::default();
        let dies = std::panic::AssertUnwindSafe(|| {
            ring.write(1, || true, |_, _| std::panic::resume_unwind(Box::new(())))
        });
        assert!(std::panic::catch_unwind(dies).is_err());
        write(&ring, &[9]);
        let mut record = Vec::new();
        assert_eq!((ring.read(0, &mut record), ring.next_whole(0)), (None, Some(2)));
        assert_eq!((ring.read(2, &mut record), record), (Some(4), vec![9]));
    });
}

#[test]
fn two_writers_pass_the_padding_at_the_end() {
    loom::model(|| {
        let ring = Arc::new(ring::Ring::<[AtomicU64; 8]>::default());
        let write = |ring: &ring::Ring<[AtomicU64; 8]>, words: &[u64]| {
            ring.write(
                words.len(),
                || false,
                |_, filler| words.iter().for_each(|&w| filler.push(w)),
            )
        };
        assert!(write(&ring, &[0; 3]) && write(&ring, &[0; 2]));
        ring.consume(7);
        let other = ring.clone();
        let other = thread::spawn(move || write(&other, &[1]));
        assert!(write(&ring, &[2]) && other.join().unwrap());
        let mut words = Vec::new();
        let second = ring.read(7, &mut words).unwrap();
        assert_eq!((ring.next_whole(7), ring.read(second, &mut words)), (Some(9), Some(13)));
        words.sort();
        assert_eq!(words, [1, 2]);
    });
}
