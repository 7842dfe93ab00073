#include "encode/scratch.h"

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

}  // namespace

void Scratch::Free::operator()(std::byte* bytes) const { ::operator delete(bytes, std::align_val_t{kCacheLine}); }

Scratch::Block Scratch::allocate(std::size_t size) {
  return Block(static_cast<std::byte*>(::operator new(size, std::align_val_t{kCacheLine})));
}

void* Scratch::take_bytes(std::size_t size) {
  const std::size_t end = used_ + round_up(size, kCacheLine);
  if (kAlwaysSpill || end > capacity_) return spills_.emplace_back(allocate(size)).get();
  if (!stack_) stack_ = allocate(capacity_);
  std::byte* start = stack_.get() + used_;
  used_ = end;
  return start;
}

}  // namespace onnxq
