# find_package(weir) gives the target weir::weir. With COMPONENTS distributed, it also gives
# weir::distributed, which adds MPI for the collectives.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

# Two releases of Abseil would otherwise fail to link, with errors that name neither.
function(_weir_check_abseil)
  if(TARGET absl::base AND NOT absl_VERSION MATCHES "^@ABSEIL@")
    message(FATAL_ERROR
      "This package of Weir is for Abseil @ABSEIL@, and the project has Abseil ${absl_VERSION}. "
      "Build it for yours: ./bazelw build //:package --repo_env=WEIR_ABSEIL=PREFIX")
  endif()
endfunction()

if(NOT TARGET weir::weir)
  get_filename_component(_weir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  if(EXISTS "${_weir_prefix}/lib/weir/libweir_abseil.so")
    set(_weir_abseil weir_abseil)
  else()
    find_dependency(absl CONFIG)
    set(_weir_abseil @ABSEIL_PARTS@)
    list(TRANSFORM _weir_abseil PREPEND absl::)
  endif()
  _weir_check_abseil()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER CALL _weir_check_abseil)  # The project may find Abseil later.
  endif()

  add_library(weir::weir SHARED IMPORTED)
  set_target_properties(weir::weir PROPERTIES
    IMPORTED_LOCATION "${_weir_prefix}/lib/libweir.so"
    IMPORTED_SONAME libweir.so
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include"
    INTERFACE_LINK_DIRECTORIES "${_weir_prefix}/lib/weir"
    INTERFACE_LINK_LIBRARIES "${_weir_abseil};Threads::Threads"
    # A linker with a sysroot of its own does not find the libraries beside libweir.so.
    INTERFACE_LINK_OPTIONS "LINKER:--allow-shlib-undefined")
  unset(_weir_abseil)
  unset(_weir_prefix)
endif()

if("distributed" IN_LIST weir_FIND_COMPONENTS AND NOT TARGET weir::distributed)
  find_dependency(MPI COMPONENTS CXX)
  add_library(weir::distributed INTERFACE IMPORTED)
  target_link_libraries(weir::distributed INTERFACE weir::weir MPI::MPI_CXX)
endif()
