#include "encode/scratch.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <memory>
#include <new>

#include "base/arithmetic.h"

namespace onnxq {
namespace {

constexpr std::size_t kCacheLine = 64;

// AddressSanitizer sees an overrun only if each piece is an allocation of its own.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kAlwaysSpill = true;
#else
constexpr bool kAlwaysSpill = false;
#endif

// A tile is walked several times and touches thousands of small pages; large ones spare most of the faults.
void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, start, size) != nullptr)
    ::madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace

void Scratch::Free::operator()(std::byte* bytes) const { ::operator delete(bytes, std::align_val_t{kCacheLine}); }

Scratch::Block Scratch::allocate(std::size_t size) {
  return Block(static_cast<std::byte*>(::operator new(size, std::align_val_t{kCacheLine})));
}

void* Scratch::take_bytes(std::size_t size) {
  const std::size_t end = used_ + round_up(size, kCacheLine);
  if (kAlwaysSpill || end > capacity_) return spills_.emplace_back(allocate(size)).get();
  if (!stack_) {
    stack_ = allocate(capacity_);
    prefer_huge_pages(stack_.get(), capacity_);
  }
  std::byte* start = stack_.get() + used_;
  used_ = end;
  return start;
}

}  // namespace onnxq
