#include "base/fs/file_watch.h"

#include <sys/mman.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/inotify.h>
#endif

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

namespace kogia {

// Entries are used again and never freed, since a signal handler reads them without a lock.
struct FileWatch::Entry {
  Entry* next = nullptr;
  std::atomic<const std::byte*> begin{nullptr};  // null while it is free
  std::atomic<std::size_t> size{0};
  std::atomic<bool> changed{false};
  int inotify_watch = -1;  // the same for all mappings of one file
};

namespace {

using WatchEntry = FileWatch::Entry;

std::mutex watch_mutex;
std::atomic<WatchEntry*> watch_entries{nullptr};
std::atomic<Size> changes_reported{0};
struct sigaction earlier_bus_action {};

template <class Test>
WatchEntry* find_watch_entry(const Test& test) {
  WatchEntry* entry = watch_entries;
  while (entry != nullptr && !test(*entry)) entry = entry->next;
  return entry;
}

void report_change(WatchEntry& entry) {
  entry.changed = true;
  ++changes_reported;
}

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  WatchEntry* const entry = find_watch_entry([&](const WatchEntry& one) {
    const auto begin = reinterpret_cast<std::uintptr_t>(one.begin.load());
    return begin != 0 && address - begin < one.size;
  });
  if (entry != nullptr) {
    report_change(*entry);
    if (mmap(const_cast<std::byte*>(entry->begin.load()), entry->size, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  sigaction(signal, &earlier_bus_action, nullptr);
  static_cast<void>(raise(signal));
}

void catch_bus_errors() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &earlier_bus_action);
}

// A writer can put a file's modification time back, as `cp -p` does, and the change time moves with
// its links and permissions too. inotify tells those apart. These need the mutex.
#ifdef __linux__
int inotify_queue() {
  static const int queue = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  return queue;
}

void read_write_events() {
  // An event for a file has no name after it.
  for (inotify_event event{}; read(inotify_queue(), &event, sizeof(event)) > 0;) {
    for (WatchEntry* entry = watch_entries; entry != nullptr; entry = entry->next) {
      if ((event.mask & IN_MODIFY) != 0 && entry->inotify_watch == event.wd) report_change(*entry);
    }
  }
}

int watch_writes(int descriptor) {
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  return inotify_add_watch(inotify_queue(), path.c_str(), IN_MODIFY);
}

void stop_watching_writes(int watch) { inotify_rm_watch(inotify_queue(), watch); }
#else
void read_write_events() {}
int watch_writes(int /*descriptor*/) { return -1; }
void stop_watching_writes(int /*watch*/) {}
#endif

}  // namespace

FileWatch::FileWatch(int descriptor, const FileFacts& opened, std::span<const std::byte> mapping)
    : descriptor_(descriptor), opened_(opened) {
  const std::lock_guard lock(watch_mutex);
  if (watch_entries == nullptr) catch_bus_errors();
  read_write_events();  // earlier writes concern only earlier mappings
  entry_ = find_watch_entry([](const Entry& one) { return one.begin == nullptr; });
  if (entry_ == nullptr) watch_entries = entry_ = new Entry{watch_entries};
  entry_->inotify_watch = watch_writes(descriptor);
  entry_->changed = false;
  entry_->size = mapping.size();
  entry_->begin = mapping.data();
}

FileWatch::~FileWatch() {
  const std::lock_guard lock(watch_mutex);
  entry_->begin = nullptr;
  const int watch = std::exchange(entry_->inotify_watch, -1);
  if (find_watch_entry([&](const Entry& one) { return one.inotify_watch == watch; }) == nullptr) {
    stop_watching_writes(watch);
  }
}

bool FileWatch::has_changed() const {
  const FileFacts now = file_facts(descriptor_);
  if (now.size != opened_.size || now.modified != opened_.modified) entry_->changed = true;
  if (now.changed != opened_.changed) reported_changes();
  return entry_->changed;
}

Size FileWatch::reported_changes() {
  const std::lock_guard lock(watch_mutex);
  read_write_events();
  return changes_reported;
}

}  // namespace kogia
