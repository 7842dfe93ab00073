#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace onnxq {

// Takes a run's output: named files whose sizes are known before their bytes. A run creates and writes its files, and
// ends with commit() or, after an error, with discard(). It calls these three on its caller's thread. A sink serves
// one run at a time.
class Sink {
 public:
  struct File {
    std::string name;
    std::uint64_t size = 0;
  };

  class Writer {
   public:
    Writer() = default;
    virtual ~Writer() = default;
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;

    // Called from several threads at once, for disjoint ranges within the file. What is never written must be zero.
    virtual void write(std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  };

  Sink() = default;
  virtual ~Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;

  // Starts a file and, after it, the data files that it reads. They replace an earlier file of the first one's name
  // together with its data files, even within a run. Returns a writer for each, which the sink owns until then or
  // until the run ends.
  virtual std::vector<Writer*> create(std::span<const File> files) = 0;
  // The files of this run are complete.
  virtual void commit() = 0;
  // The files of this run are of no use. Must not throw.
  virtual void discard() = 0;
};

// A folder in which files appear whole, at commit(), or not at all. Other runs into it wait until the sink is
// destroyed.
std::unique_ptr<Sink> folder_sink(const std::filesystem::path& folder);

class MemorySink final : public Sink {
 public:
  MemorySink();
  ~MemorySink() override;
  MemorySink(const MemorySink&) = delete;
  MemorySink& operator=(const MemorySink&) = delete;

  // The bytes of the committed files, by name. The caller may move them away.
  std::map<std::string, std::string>& files() { return files_; }

  std::vector<Writer*> create(std::span<const File> files) override;
  void commit() override;
  void discard() override;

 private:
  struct Buffer;

  std::map<std::string, std::vector<std::unique_ptr<Buffer>>> pending_;  // By the first name of each create().
  std::map<std::string, std::vector<std::string>> committed_;            // Likewise.
  std::map<std::string, std::string> files_;
};

}  // namespace onnxq
