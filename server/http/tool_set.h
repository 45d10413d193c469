// A request's tools, in any of the APIs' forms, as the functions that a model is offered.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/generation/generation_request.h"
#include "server/http/json.h"
#include "server/http/json_text.h"

namespace ropewalk::http {

// What the client calls one of those functions.
struct ToolOrigin {
  enum class Form { kFunction, kCustom, kSearch };

  Form form = Form::kFunction;
  std::string name;
  std::string space;  // its namespace, if any
};
using ToolOrigins = std::map<std::string, ToolOrigin>;

// A custom tool takes free text, which the model gives as this one argument.
inline constexpr std::string_view kCustomInput = "input";
inline constexpr char kSearchTool[] = "tool_search";

// The function's name for a tool, or for a call that has a `name` and perhaps a `namespace`.
std::string FunctionName(Json call);

// Errors are left in the document. A tool that is added again replaces the earlier one.
class ToolSet {
 public:
  void AddChatTool(Json tool);
  // Each of these returns the names that it added.
  std::vector<std::string> AddResponsesTool(Json tool, bool in_history = false);
  std::vector<std::string> AddAnthropicTool(Json tool, bool in_history = false);

  // Lets a tool be called from here on, and returns the text that shows it to the model.
  std::string Introduce(const std::string& name, Json cause);
  void Withdraw(const std::string& name) { withdrawn_.insert(name); }

  void ReadOpenAiChoice(Json body);
  void ReadAnthropicChoice(Json given);

  // Gives the request its warnings, and its chat the tools and the choice.
  ToolOrigins Finish(GenerationRequest& request) &&;

 private:
  struct Entry {
    std::string name;
    JsonText function;
    bool deferred = false;
    bool introduced = false;
  };

  std::string Add(ToolOrigin origin, Json tool, const std::string& description,
                  const JsonText& parameters, bool in_history);
  std::string AddInSpace(Json tool, const std::string& space, std::string about, bool in_history);
  void PassOver(const std::string& type);

  std::vector<Entry> entries_;
  ToolOrigins origins_;
  std::set<std::string> withdrawn_;
  std::set<std::string> warnings_;
  bool searches_here_ = false;  // whether the client leaves it to us to find deferred tools
  ToolChoice choice_;
};

}  // namespace ropewalk::http
