foreach(folder formats quantize check nn models hub kv/store kv engine text/tokenizer text/jinja
               text/grammar text/chat tensor tensor/graph)
  add_subdirectory(${folder})
endforeach()
