use std::hint::black_box;
use std::{panic, thread};

extern "C" {
    fn triple(number: u32) -> u32;
}

struct Noisy;

impl Drop for Noisy {
    fn drop(&mut self) {
        print!("dropped ");
    }
}

#[inline(never)]
fn guarded(number: u64) -> u32 {
    let _noisy = Noisy;
    engine::steps(black_box(number))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let caught = panic::catch_unwind(|| guarded(0)).is_err();
    let joined = thread::spawn(|| guarded(0)).join().is_err();
    let numbers = [guarded(27), macros::steps!(7), env!("STEPS").parse().unwrap()];
    let total = unsafe { triple(engine::sum(black_box(&numbers))) };
    println!("{caught} {joined} {total}");
}
