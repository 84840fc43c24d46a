#include "comm/cores.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/ascii.h"
#include "comm/launch_binding.h"

namespace kogia {
namespace {

// This machine, and the processors that this process is bound to.
struct Binding {
  Binding() {
    hwloc_topology_init(&topology);
    hwloc_topology_load(topology);
    own = hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(topology));
    hwloc_get_cpubind(topology, own, HWLOC_CPUBIND_PROCESS);
  }
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() {
    hwloc_bitmap_free(own);
    hwloc_topology_destroy(topology);
  }

  [[nodiscard]] std::string list() const {
    std::array<char, 4096> text{};
    hwloc_bitmap_list_snprintf(text.data(), text.size(), own);
    return text.data();
  }
  [[nodiscard]] bool is_within_one(hwloc_obj_type_t type) const {
    const int depth = hwloc_get_type_or_below_depth(topology, type);
    const hwloc_obj* const around = hwloc_get_obj_covering_cpuset(topology, own);
    return around != nullptr && around->depth >= depth;
  }

  hwloc_topology_t topology = nullptr;
  hwloc_bitmap_t own = nullptr;
};

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

// Open MPI 4 passes its flags on as variables. Version 5 passes on only those that were variables.
bool variables_choose_cores() {
  const auto counts_cores = [](const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr && lower_ascii(value).find("pe=") != std::string::npos;
  };
  return counts_cores("OMPI_MCA_rmaps_base_mapping_policy") ||
         counts_cores("PRTE_MCA_rmaps_default_mapping_policy") ||
         std::ranges::any_of(
             std::array{"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_list",
                        "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_rmaps_base_cpus_per_proc",
                        "OMPI_MCA_orte_rankfile", "PRTE_MCA_hwloc_default_cpu_list"},
             is_set);
}

// Version 5 marks the policy as optional when --bind-to was not given.
bool is_default_of_version_5(const LaunchBinding& launch, const Binding& binding) {
  if (launch.policy.find(":IF-SUPPORTED") == std::string::npos) return false;
  if (launch.mapping.starts_with("BYUSER") || launch.mapping.starts_with("PE-LIST")) return false;
  const bool to_cores = launch.policy.starts_with("CORE");
  if (!to_cores && !launch.policy.starts_with("HWTHREAD")) return true;
  // PE=N shows only in the binding's width, or in the mapping by slot that usually goes with it.
  return binding.is_within_one(to_cores ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU) &&
         !launch.mapping.starts_with("BYSLOT");
}

}  // namespace

void undo_default_binding(Size ranks) {
  const bool version_4 = is_set("OMPI_MCA_orte_bound_at_launch");
  if (!(version_4 || is_set("PRTE_LAUNCHED")) || variables_choose_cores()) return;
  const Binding binding;
  const LaunchBinding launch = launch_binding();
  // Something between mpirun and kogia, such as numactl, has chosen other cores.
  if (!launch.cpus.empty() && launch.cpus != binding.list()) return;
  if (version_4 ? ranks > 1 || binding.is_within_one(HWLOC_OBJ_CORE)
                : is_default_of_version_5(launch, binding)) {
    hwloc_set_cpubind(binding.topology, hwloc_topology_get_allowed_cpuset(binding.topology),
                      HWLOC_CPUBIND_PROCESS);
  }
}

void divide_cores(Ranks& ranks) {
  const Binding binding;
  const std::string own = binding.list();
  std::vector<RankMessage> lists = ranks.all_gather(RankMessage().put_list(std::string_view(own)));
  std::vector<int> rivals = ranks.neighbours();
  std::erase_if(rivals, [&](int rank) { return lists[rank].take_text() != own; });

  hwloc_topology_t topology = binding.topology;
  hwloc_topology_restrict(topology, binding.own, 0);
  hwloc_obj_t root = hwloc_get_root_obj(topology);
  std::vector<hwloc_bitmap_t> shares(rivals.size());
  hwloc_distrib(topology, &root, 1, shares.data(), shares.size(),
                hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE), 0);
  hwloc_set_cpubind(topology, shares[std::ranges::find(rivals, ranks.rank()) - rivals.begin()],
                    HWLOC_CPUBIND_PROCESS);
  std::ranges::for_each(shares, hwloc_bitmap_free);
}

}  // namespace kogia
