// Runs the Lua script that the first argument names.
#include <lauxlib.h>
#include <lualib.h>

int main(int argc, char **argv) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  lua_pushinteger(lua, 1);
  if (argc > 2)
    lua_pushstring(lua, argv[2]);
  lua_setglobal(lua, "rounds");
  const int failed = luaL_dofile(lua, argv[1]);
  if (failed)
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
  lua_close(lua);
  return failed;
}
