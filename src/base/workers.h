#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace onnxq {

// The threads and the memory budget of a run, and its way of reporting progress and being cancelled.
class Workers {
 public:
  // Returns false to cancel.
  using Observer = std::function<bool(std::uint64_t done_bytes, std::uint64_t total_bytes)>;
  using Job = std::function<void(std::size_t index, unsigned worker)>;

  // Zero threads means one for each usable core. Fewer are used where the budget would leave each too little.
  Workers(unsigned threads, std::uint64_t memory, Observer observer = {});
  ~Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  unsigned count() const { return count_; }
  // What one worker may hold of weights and encoded output at a time.
  std::uint64_t memory_each() const { return memory_each_; }

  // Runs jobs [0, size), starting them in order, and returns when all are done. The calling thread is worker 0. If
  // jobs throw, no more are started and the exception of the lowest index is rethrown. Not for use inside a job.
  void for_each(std::size_t size, const Job& job);

  // Starts the count of progress again.
  void expect(std::uint64_t total_bytes);
  // Safe to call from any job.
  void advance(std::uint64_t bytes) { done_bytes_.fetch_add(bytes, std::memory_order_relaxed); }
  // Tells the observer, and throws if it cancels. For the owning thread only; for_each calls it between jobs.
  void checkpoint();

 private:
  class Pool;

  unsigned count_;
  std::uint64_t memory_each_;
  Observer observer_;
  std::atomic<std::uint64_t> done_bytes_ = 0;
  std::uint64_t total_bytes_ = 0;
  std::unique_ptr<Pool> pool_;
};

}  // namespace onnxq
