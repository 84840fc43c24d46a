#include "base/resources.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "base/topology.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

// The folders of this process's control group and its ancestors, for version 2 and for version
// 1's `controller`. Inside a container only the top ones exist.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream membership(root / "proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {  // id:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The number after `key` in a file of words, or its first word if there is no key; 0 if absent.
Size number_in(const fs::path& path, const std::string& key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  Size number = 0;
  file >> number;
  return number;
}

}  // namespace

Size memory_on_nodes(const fs::path& root, std::span<const int> nodes) {
  Size bytes = 0;
  for (const int node : nodes) {
    const fs::path report = root / fmt::format("sys/devices/system/node/node{}/meminfo", node);
    for (const char* key : {"MemFree:", "Active(file):", "Inactive(file):"})
      bytes += number_in(report, key) * 1024;
  }
  return bytes;
}

Size available_memory() {
#ifdef __linux__
  Size available = number_in("/proc/meminfo", "MemAvailable:") * 1024;
  static const std::vector<int> nodes = Topology().confining_nodes();
  if (const Size near = memory_on_nodes("/", nodes); near > 0)
    available = std::min(available, near);
  for (const fs::path& group : control_groups("/", "memory")) {
    const Size limit = number_in(group / "memory.max") + number_in(group / "memory.limit_in_bytes");
    const Size used =
        number_in(group / "memory.stat", "anon") + number_in(group / "memory.stat", "total_rss");
    if (limit > 0) available = std::min(available, limit - used);
  }
  return available;
#else
  return Size{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE) / 4 * 3;
#endif
}

Size peak_resident_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return Size{usage.ru_maxrss} * 1024;
#endif
}

int processor_quota(const fs::path& root) {
  Size fewest = 0;
  for (const fs::path& group : control_groups(root, "cpu")) {
    Size quota = 0;  // "max" and -1 mean none
    Size period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      quota = number_in(group / "cpu.cfs_quota_us");
      period = number_in(group / "cpu.cfs_period_us");
    }
    if (quota <= 0 || period <= 0) continue;
    const Size processors = std::max<Size>(quota / period, 1);  // a spinning part gets throttled
    fewest = fewest == 0 ? processors : std::min(fewest, processors);
  }
  return static_cast<int>(fewest);
}

}  // namespace kogia
