#pragma once

// Included before all else, this makes glibc's 64-bit integers long long, as they are on macOS.
// They then differ from std::ssize's long, and code that mixes the two in std::min does not
// compile.
#if __has_include(<bits/stdint-intn.h>)
#include <bits/types.h>
#define __int64_t long long
#define __uint64_t unsigned long long
#include <bits/stdint-intn.h>
#include <bits/stdint-uintn.h>
#undef __int64_t
#undef __uint64_t
#endif
