// Makes a kernel callable by the scheduler, with its arguments packed as the CUDA driver takes them.
#pragma once
#include <stddef.h>

#include <type_traits>

namespace emulator {

template <class T>
T next_argument(const char* arguments, size_t& offset) {
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    return *reinterpret_cast<const T*>(arguments + offset - sizeof(T));
}

template <class... Parameters>
void call_with(void (*kernel)(Parameters...), const char* arguments) {
    struct Call {
        Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    size_t offset = 0;
    Call{kernel, next_argument<Parameters>(arguments, offset)...};  // braces evaluate from left to right
}

}  // namespace emulator

#define EXPORT_TO_EMULATOR(name, ...)                                                            \
    extern "C" __attribute__((visibility("default"))) void name##_entry(const char* arguments) { \
        emulator::call_with(__VA_ARGS__, arguments);                                             \
    }
