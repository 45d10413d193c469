// A request's tools, as the functions that a model is offered at the end of its chat.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/api/generation_request.h"

namespace ropewalk::server::rest {

inline constexpr char kSearchTool[] = "tool_search";

// Whether OpenAI or Anthropic would run it itself.
bool IsHosted(JsonView tool);

// Errors are left in the document.
class ToolSet {
 public:
  // `given` is where the function comes from, and has its flags. One that the history adds again
  // replaces the earlier. False if there is no room.
  bool Add(JsonView given, const std::string& name, const std::string& description,
           JsonDocument parameters, bool in_history = false);
  // True, with a warning, for a tool that IsHosted.
  bool PassOver(JsonView tool);
  void Warn(std::string warning);

  // Lets a tool be called from here on, and returns the text that shows it to the model.
  std::string Introduce(const std::string& name, JsonView cause);
  void Withdraw(const std::string& name) { withdrawn_.insert(name); }

  // Gives the request its warnings, and its chat the tools and the choice.
  void Finish(chat::ToolChoice choice, api::GenerationRequest& request) &&;

 private:
  struct Entry {
    chat::Tool tool;
    bool deferred = false;
    bool introduced = false;
  };

  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;
  std::set<std::string> withdrawn_;
  std::set<std::string> warnings_;
  bool searches_here_ = false;  // whether the client leaves it to us to find deferred tools
};

}  // namespace ropewalk::server::rest
