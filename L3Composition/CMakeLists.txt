cttissue_find_files(*)
slicerMacroBuildScriptedModule(NAME L3Composition SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT L3Composition.py)
endif()
