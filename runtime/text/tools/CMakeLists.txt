ropewalk_library(tools
  SOURCES answer_grammar.cc answer_parser.cc answer_syntax.cc call_grammar.cc
          gemma_arguments.cc harmony.cc history.cc raw_text.cc template_probes.cc thinking.cc
          tool_list.cc turn_order.cc xml_arguments.cc
  DEPS ropewalk_chat_template ropewalk_grammar absl::strings PkgConfig::XXHASH)
target_compile_options(ropewalk_tools PRIVATE -O1)
