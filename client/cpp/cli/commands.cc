#include "client/cpp/cli/commands.h"

#include "client/cpp/cli/bench_command.h"
#include "client/cpp/cli/generate_commands.h"
#include "client/cpp/cli/verify_command.h"

namespace ropewalk::cli {

std::vector<Command> ClientCommands(const LocalServerFactory& start_local_server) {
  return {GenerateCommand(start_local_server), ChatCommand(start_local_server),
          TokenizeCommand(start_local_server), VerifyCommand(start_local_server),
          BenchCommand(start_local_server)};
}

}  // namespace ropewalk::cli
