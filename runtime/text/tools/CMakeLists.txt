ropewalk_library(tools
  SOURCES answer_grammar.cc answer_parser.cc answer_syntax.cc dialect.cc history.cc tool_list.cc
  DEPS ropewalk_chat_template ropewalk_grammar PkgConfig::XXHASH)
target_compile_options(ropewalk_tools PRIVATE -O1)
