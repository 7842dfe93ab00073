#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

namespace onnxq {

// One worker's memory for the job in hand. It is a stack, so every job and every encoder reuses the same warm pages.
class Scratch {
 public:
  // Gives back, on destruction, all that was taken during its life.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(&scratch), used_(scratch.used_), spills_(scratch.spills_.size()) {}
    ~Scope() {
      scratch_->used_ = used_;
      scratch_->spills_.resize(spills_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Scratch* scratch_;
    std::size_t used_;
    std::size_t spills_;
  };

  // Nothing is allocated before the first use. What does not fit in `capacity` bytes comes from the heap.
  explicit Scratch(std::size_t capacity) : capacity_(capacity) {}

  // Uninitialised, and aligned to a cache line.
  template <typename T>
    requires std::is_trivial_v<T>
  std::span<T> take(std::size_t count) {
    return {static_cast<T*>(take_bytes(count * sizeof(T))), count};
  }

 private:
  struct Free {
    void operator()(std::byte* bytes) const;
  };
  using Block = std::unique_ptr<std::byte, Free>;

  static Block allocate(std::size_t size);
  void* take_bytes(std::size_t size);

  std::size_t capacity_;
  std::size_t used_ = 0;
  Block stack_;
  std::vector<Block> spills_;
};

}  // namespace onnxq
