// All that the core needs of Highway's library, which the host has only for its own processor.
#include <cstdint>

#include "kernels/dispatch.h"

// Weak, since a downloaded Highway brings its own.
[[gnu::weak]] std::int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }
