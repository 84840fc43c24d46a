#include <exception>
#include <new>

#include "cli/arguments.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace kogia::cli {
namespace {

int exit_status_of_run(int argc, const char* const* argv) {
  try {
    handle_signals();
    parse_arguments(argc, argv)();
    return 0;
  } catch (const Interrupted&) {
    exit_interrupted();
  } catch (const UsageError& error) {
    say(error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    say("out of memory: try a shorter input or a smaller --chunk");
  } catch (const std::exception& error) {
    say(error.what());
  }
  return 1;
}

}  // namespace
}  // namespace kogia::cli

int main(int argc, char** argv) { return kogia::cli::exit_status_of_run(argc, argv); }
