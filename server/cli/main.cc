#include <vector>

#include "base/command_line.h"
#include "base/system.h"
#include "client/cpp/cli/commands.h"
#include "server/cli/commands.h"

int main(int argc, char** argv) {
  ropewalk::ShareFreedMemory();
  std::vector<ropewalk::Command> commands =
      ropewalk::cli::ClientCommands(ropewalk::server::cli::StartLocalServer);
  commands.insert(commands.begin(), ropewalk::server::cli::ServeCommand());
  commands.push_back(ropewalk::server::cli::QuantizeCommand());
  commands.push_back(ropewalk::server::cli::InspectCommand());
  commands.push_back(ropewalk::server::cli::PerplexityCommand());
  commands.push_back(ropewalk::server::cli::DoctorCommand());
  return ropewalk::RunCommandLine(commands, argc, argv);
}
