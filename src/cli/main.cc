#include <exception>
#include <new>
#include <optional>

#include "cli/flags/arguments.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace kogia::cli {
namespace {

int exit_status_of_run(int argc, const char* const* argv) {
  std::optional<Cluster> cluster;
  const auto give_up = [&](const char* reason, int status) {
    if (cluster && cluster->rank() > 0) cluster->fail(reason);
    say(reason);
    if (cluster) cluster->dismiss(status);
    return status;
  };
  try {
    cluster.emplace(say);
    handle_signals();
    if (cluster->ranks() > 1) treat_output_as_pipe();
    if (cluster->rank() > 0) ignore_interrupts();
    parse_arguments(argc, argv, *cluster)();
    return 0;
  } catch (const Cluster::Ended&) {
    return cluster->rank() > 0 ? 0
                               : give_up("a rank has ended: start all with the same command", 1);
  } catch (const Interrupted&) {
    cluster->dismiss(130);
    exit_interrupted();
  } catch (const UsageError& error) {
    return give_up(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return give_up("out of memory: try a shorter input or a smaller --chunk", 1);
  } catch (const std::exception& error) {
    return give_up(error.what(), 1);
  }
}

}  // namespace
}  // namespace kogia::cli

int main(int argc, char** argv) { return kogia::cli::exit_status_of_run(argc, argv); }
