//! Entering a hook with the caller's registers, whatever the function's signature.

use accscope_wire::arch::Registers;

/// How many arguments [`Call::forward`] passes on.
pub const FORWARDED: usize = 26;

/// A call as it arrived, laid out on the stack by [`hook!`](crate::hook) or [`tap!`](crate::tap).
/// The caller's stack arguments follow it. Floating-point arguments are not kept.
#[repr(C)]
pub struct Call {
    in_registers: [usize; 6],
    /// rbx, rbp, r12 to r15.
    preserved: [usize; 6],
    rax: usize,
    /// 1 if the caller is a [copy](super::CodeCache).
    is_translated: usize,
    _padding: usize,
    return_address: usize,
}

impl Call {
    #[inline]
    fn slot(&self, index: usize) -> *mut usize {
        let start = std::ptr::from_ref(self).expose_provenance();
        let words = if index < 6 { index } else { size_of::<Self>() / 8 + index - 6 };
        std::ptr::with_exposed_provenance_mut(start + 8 * words)
    }

    /// An integer or pointer argument, from 0. One that was not passed reads as garbage.
    #[inline]
    pub fn arg(&self, index: usize) -> usize {
        // SAFETY: a `Call` exists only below its caller's frame, and above that lie at least the
        // thread's start-up frames, so a few dozen words past it are mapped.
        unsafe { self.slot(index).read_volatile() }
    }

    /// An `int` argument.
    #[inline]
    pub fn int(&self, index: usize) -> i32 {
        self.arg(index) as i32
    }

    /// Which of the [`numbered_entries!`](crate::numbered_entries) was called.
    pub fn entry_number(&self) -> usize {
        self.rax
    }

    pub fn is_translated(&self) -> bool {
        self.is_translated != 0
    }

    /// Has the hook's body return to `replace` of the place in its stub that it would return to.
    pub fn divert_return(&self, replace: impl FnOnce(usize) -> usize) {
        let place = std::ptr::from_ref(self).expose_provenance() - 8;
        let place = std::ptr::with_exposed_provenance_mut::<usize>(place);
        // SAFETY: the stub called the body just after laying this out, so that is its return address.
        unsafe { place.write_volatile(replace(place.read_volatile())) };
    }

    /// Replaces one of the first six arguments.
    #[inline]
    pub fn set_arg(&mut self, index: usize, value: usize) {
        self.in_registers[index] = value;
    }

    /// An address within the calling instruction.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.return_address as u64 - 1
    }

    /// The caller's stack pointer once the call has returned.
    #[inline]
    pub fn stack_pointer(&self) -> usize {
        self.slot(6).addr()
    }

    /// The caller's registers that survive the call, and those that hold its arguments.
    pub fn registers(&self) -> Registers {
        /// All but rax, r10 and r11.
        const KNOWN: u64 = 0xf3fe;
        let ([rdi, rsi, rdx, rcx, r8, r9], rsp) = (self.in_registers, self.stack_pointer());
        let [rbx, rbp, r12, r13, r14, r15] = self.preserved;
        let general = [0, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, 0, 0, r12, r13, r14, r15];
        Registers { general: general.map(|it| it as u64), known: KNOWN, pc: self.pc() }
    }

    /// Calls `real` with the first six arguments.
    ///
    /// # Safety
    /// `real` is the function that was called, and takes at most six integers or pointers.
    #[inline]
    pub unsafe fn forward_short(&self, real: usize) -> usize {
        let [a, b, c, d, e, f] = self.in_registers;
        // SAFETY: the caller's promise; the convention ignores surplus arguments.
        unsafe { std::mem::transmute::<usize, Variadic>(real)(a, b, c, d, e, f) }
    }

    /// Calls `real` with the registers and the first twenty stack slots untouched.
    ///
    /// # Safety
    /// `real` is the function that was called, and takes at most 26 integers or pointers.
    #[inline]
    pub unsafe fn forward(&self, real: usize) -> usize {
        let a: [usize; FORWARDED] = std::array::from_fn(|index| self.arg(index));
        // SAFETY: the caller's promise; the convention ignores surplus arguments.
        unsafe {
            std::mem::transmute::<usize, Variadic>(real)(
                a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12],
                a[13], a[14], a[15], a[16], a[17], a[18], a[19], a[20], a[21], a[22], a[23], a[24],
                a[25],
            )
        }
    }
}

impl Call {
    /// Calls `real` with `count` arguments, or with those in registers if that is more.
    ///
    /// # Safety
    /// `real` is the function that was called, with that many integers or pointers.
    #[inline(always)]
    pub unsafe fn forward_counted(&self, real: usize, count: usize) -> usize {
        if count <= self.in_registers.len() {
            // SAFETY: the caller's promise.
            return unsafe { self.forward_short(real) };
        }
        if count <= 12 {
            let [a, b, c, d, e, f] = self.in_registers;
            let [g, h, i, j, k, l] = std::array::from_fn(|index| self.arg(6 + index));
            // SAFETY: the caller's promise; the convention ignores surplus arguments.
            return unsafe {
                std::mem::transmute::<usize, Variadic>(real)(a, b, c, d, e, f, g, h, i, j, k, l)
            };
        }
        // SAFETY: the caller's promise.
        unsafe { self.forward_many(real, count) }
    }

    /// # Safety
    /// As for [`forward_counted`](Self::forward_counted).
    #[inline(never)]
    unsafe fn forward_many(&self, real: usize, count: usize) -> usize {
        if count <= FORWARDED {
            // SAFETY: the caller's promise.
            return unsafe { self.forward(real) };
        }
        let arguments: Vec<usize> = (0..count).map(|index| self.arg(index)).collect();
        // SAFETY: the caller's promise.
        unsafe { call_with(real, &arguments) }
    }
}

/// Calls a function with any number of integers or pointers.
///
/// # Safety
/// The function takes those arguments.
pub unsafe fn call_with(function: usize, arguments: &[usize]) -> usize {
    let [a, b, c, d, e, f] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let on_stack = arguments.get(6..).unwrap_or_default();
    let result;
    // SAFETY: the caller's promise. The stack arguments are pushed last first, after a word of
    // padding if that keeps the stack aligned, and the stack pointer is restored from r12.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp",
            "test al, 1",
            "jz 3f",
            "push rax",
            "2: push qword ptr [r13 + 8*rax - 8]",
            "dec rax",
            "3: test rax, rax",
            "jnz 2b",
            "call r11",
            "mov rsp, r12",
            inout("rax") on_stack.len() => result,
            in("r11") function, in("r13") on_stack.as_ptr(), out("r12") _,
            in("rdi") a, in("rsi") b, in("rdx") c, in("rcx") d, in("r8") e, in("r9") f,
            clobber_abi("C"),
        );
    }
    result
}

type Variadic = unsafe extern "C-unwind" fn(usize, ...) -> usize;

/// Whether the shim's code that begins with these bytes belongs to an entry stub. Each place in a stub
/// that can be jumped or returned to begins with `mov r11d, 0`, which the copy of it makes 1.
pub fn is_entry_stub(code: &[u8]) -> bool {
    code.starts_with(&[0x41, 0xbb, 0, 0, 0, 0])
}

/// Lays a [`Call`] out, calls `$handler` with it, and then runs `$leave`.
#[doc(hidden)]
#[macro_export]
macro_rules! enter_with_call {
    ($handler:path, $($leave:literal),*) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov r11d, 0",
            "sub rsp, 120",
            ".cfi_adjust_cfa_offset 120",
            "mov [rsp], rdi", "mov [rsp+8], rsi", "mov [rsp+16], rdx",
            "mov [rsp+24], rcx", "mov [rsp+32], r8", "mov [rsp+40], r9",
            "mov [rsp+48], rbx", "mov [rsp+56], rbp", "mov [rsp+64], r12",
            "mov [rsp+72], r13", "mov [rsp+80], r14", "mov [rsp+88], r15",
            "mov [rsp+96], rax", "mov [rsp+104], r11",
            "mov rdi, rsp",
            "call {handler}",
            "mov r11d, 0",
            $($leave,)*
            ".cfi_endproc",
            handler = sym $handler,
        )
    };
}

/// Defines an entry point whose body takes the [`Call`] and returns the result.
///
/// `hook!(#[unsafe(no_mangle)] acc_copyin => |call| …)` exports it. Without the attribute it is
/// only an address to hand out. `NAME in SECTION` says where its code goes.
#[macro_export]
macro_rules! hook {
    ($(#[$attribute:meta])* $name:ident $(in $section:literal)? => $body:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $(#[unsafe(link_section = $section)])?
        #[allow(non_snake_case)]
        pub unsafe extern "C-unwind" fn $name() {
            $(#[unsafe(link_section = $section)])?
            extern "C-unwind" fn handler(call: &mut $crate::base::arch::Call) -> usize {
                let body: fn(&mut $crate::base::arch::Call) -> usize = $body;
                body(call)
            }
            $crate::enter_with_call!(handler, "add rsp, 120", ".cfi_adjust_cfa_offset -120", "ret")
        }
    };
}

/// Like [`hook!`](crate::hook), but the body returns the address to *jump* to, with the arguments
/// as it left them. No frame of ours remains, and the callee sees the true caller.
#[macro_export]
macro_rules! tap {
    ($(#[$attribute:meta])* $name:ident => $body:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        #[allow(non_snake_case)]
        pub unsafe extern "C-unwind" fn $name() {
            extern "C-unwind" fn handler(call: &mut $crate::base::arch::Call) -> usize {
                let body: fn(&mut $crate::base::arch::Call) -> usize = $body;
                body(call)
            }
            $crate::enter_with_call!(
                handler,
                "mov r11, rax",
                "mov rdi, [rsp]", "mov rsi, [rsp+8]", "mov rdx, [rsp+16]",
                "mov rcx, [rsp+24]", "mov r8, [rsp+32]", "mov r9, [rsp+40]",
                "mov rax, [rsp+96]",
                "add rsp, 120",
                ".cfi_adjust_cfa_offset -120",
                "jmp r11"
            )
        }
    };
}

/// The distance between the entry points of [`numbered_entries!`](crate::numbered_entries).
pub const ENTRY_BYTES: usize = 16;

/// Defines `$count` entry points in a row, from the address of `$name`. Each goes on to the
/// [`tap!`](crate::tap) `$next`, which must stand for a function that is not variadic.
#[macro_export]
macro_rules! numbered_entries {
    ($name:ident, $count:expr, $next:path) => {
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            // The jump is spelled out so that the assembler cannot shorten it.
            std::arch::naked_asm!(
                "2:",
                ".rept {count}",
                "mov r11d, 0",
                ".byte 0xb8", ".long (. - 2b) / 16",
                ".byte 0xe9", ".long 3f - . - 4",
                ".endr",
                "3: mov r11d, 0",
                "jmp {next}",
                count = const $count,
                next = sym $next,
            )
        }
    };
}
