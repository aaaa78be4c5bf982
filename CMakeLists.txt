cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(CTTissue)

# extension/archive.py reads these lines. The addresses stay empty until the project has a public home.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CONTRIBUTORS "The CTTissue contributors")
set(EXTENSION_DESCRIPTION "Labels six tissues on CT, measures muscle and fat at L3, and tells the window of CT figures. Learns from your corrections. For research use only.")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Sets `scripts` and `resources` to the files that match the patterns, so that no list is kept by hand.
function(cttissue_find_files)
  file(GLOB_RECURSE resources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS ${ARGN})
  list(FILTER resources EXCLUDE REGEX "(^|/)(\\.|__pycache__/|CMakeLists\\.txt$)")
  set(scripts ${resources})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  set(scripts ${scripts} PARENT_SCOPE)
  set(resources ${resources} PARENT_SCOPE)
endfunction()

# What the three modules share. The installer reads the worker's requirements from pyproject.toml.
cttissue_find_files(CTTissueLib/* cttissue/*)
slicerMacroBuildScriptedModule(NAME CTTissueLib SCRIPTS ${scripts} RESOURCES ${resources} LICENSE pyproject.toml)

add_subdirectory(TissueClassifier)
add_subdirectory(L3Composition)
add_subdirectory(WindowClassifier)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
