# find_package(weir) gives the target weir::weir.
if(TARGET weir::weir)
  return()
endif()

get_filename_component(_weir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(weir::weir SHARED IMPORTED)
set_target_properties(weir::weir PROPERTIES
  IMPORTED_LOCATION "${_weir_prefix}/lib/libweir.so"
  IMPORTED_SONAME libweir.so
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include"
  INTERFACE_LINK_DIRECTORIES "${_weir_prefix}/lib/weir"
  INTERFACE_LINK_LIBRARIES weir_abseil
  # So that a machine without CUDA's libraries can link.
  INTERFACE_LINK_OPTIONS "LINKER:--allow-shlib-undefined")
unset(_weir_prefix)
