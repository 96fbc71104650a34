// Switching between stacks. swapcontext makes a system call each time, so x86-64 gets a dozen instructions instead.
#pragma once
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__ELF__) && !defined(LADDER_PORTABLE_FIBERS)

extern "C" void ladder_switch_stacks(void** save, void* load);
asm(R"(
    .pushsection .text
    .type ladder_switch_stacks, @function
ladder_switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

struct Fiber {
    void* stack_pointer;

    // `body` must never return.
    void prepare(char* stack, size_t bytes, void (*body)()) {
        auto top = reinterpret_cast<void**>(reinterpret_cast<uintptr_t>(stack + bytes) & ~uintptr_t{15});
        top[-1] = nullptr;  // where a call would have left its return address
        top[-2] = reinterpret_cast<void*>(body);
        stack_pointer = top - 8;  // below the six saved registers
    }
    void switch_to(Fiber& next) { ladder_switch_stacks(&stack_pointer, next.stack_pointer); }
};

#else
#include <ucontext.h>

struct Fiber {
    ucontext_t context;

    void prepare(char* stack, size_t bytes, void (*body)()) {
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = bytes;
        context.uc_link = nullptr;
        makecontext(&context, body, 0);
    }
    void switch_to(Fiber& next) { swapcontext(&context, &next.context); }
};

#endif
