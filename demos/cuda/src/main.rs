//! Three CUDA memory bugs. Run each as `accscope run -- cuda-demo NAME`.

use cust::error::CudaResult;
use cust::memory::{DeviceBuffer, UnifiedBuffer};
use cust::prelude::*;
use std::process::ExitCode;

const USAGE: &str = "usage: cuda-demo leak | double-free | ping-pong [--managed]

--managed allocates managed memory, which a shared GPU may not allow.";

const COUNT: usize = 1 << 18;
const STEPS: usize = 50;

struct Gpu {
    module: Module,
    stream: Stream,
}

impl Gpu {
    fn new() -> CudaResult<Self> {
        let module = Module::from_ptx(include_str!("add_one.ptx"), &[])?;
        Ok(Self { module, stream: Stream::new(StreamFlags::DEFAULT, None)? })
    }

    /// Adds one to each of the `COUNT` values at a device address, and waits for that.
    fn add_one(&self, values: u64) -> CudaResult<()> {
        let (module, stream, count) = (&self.module, &self.stream, COUNT as u32);
        // SAFETY: the kernel takes these two arguments, and stays within `count` values.
        unsafe { launch!(module.add_one<<<count / 256, 256, 0, stream>>>(values, count))? };
        stream.synchronize()
    }
}

/// Every step makes a buffer that nothing frees.
fn leak(gpu: &Gpu) -> CudaResult<()> {
    for _ in 0..STEPS {
        let scratch = DeviceBuffer::<f32>::zeroed(COUNT)?;
        gpu.add_one(scratch.as_device_ptr().as_raw())?;
        std::mem::forget(scratch);
    }
    Ok(())
}

/// Two buffers own the same memory, and each frees it.
fn double_free(gpu: &Gpu) -> CudaResult<()> {
    let field = DeviceBuffer::<f32>::zeroed(COUNT)?;
    gpu.add_one(field.as_device_ptr().as_raw())?;
    // SAFETY: none. This is the bug, and the driver refuses the second free.
    let alias = unsafe { DeviceBuffer::<f32>::from_raw_parts(field.as_device_ptr(), COUNT) };
    drop(field);
    drop(alias);
    Ok(())
}

/// The host and the device take turns at one array, with a copy each way in every step.
fn ping_pong(gpu: &Gpu) -> CudaResult<()> {
    let mut host = vec![0f32; COUNT];
    let mut field = DeviceBuffer::<f32>::zeroed(COUNT)?;
    for _ in 0..STEPS {
        field.copy_from(&host)?;
        gpu.add_one(field.as_device_ptr().as_raw())?;
        field.copy_to(&mut host)?;
        add_one_on_host(&mut host);
    }
    println!("{}", host[COUNT - 1]);
    Ok(())
}

/// The same in managed memory, where the copies are no longer in the source but still happen.
fn managed_ping_pong(gpu: &Gpu) -> CudaResult<()> {
    let mut field = UnifiedBuffer::new(&0f32, COUNT)?;
    for _ in 0..STEPS {
        gpu.add_one(field.as_ptr() as u64)?;
        add_one_on_host(&mut field);
    }
    println!("{}", field[COUNT - 1]);
    Ok(())
}

fn add_one_on_host(values: &mut [f32]) {
    for value in values {
        *value += 1.0;
    }
}

fn main() -> CudaResult<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let demo = match arguments.join(" ").as_str() {
        "leak" => leak,
        "double-free" => double_free,
        "ping-pong" => ping_pong,
        "ping-pong --managed" => managed_ping_pong,
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };
    let _context = cust::quick_init()?;
    demo(&Gpu::new()?)?;
    Ok(ExitCode::SUCCESS)
}
