-- pcall and coroutines, which Lua builds on longjmp.
local function fail(depth)
  if depth == 0 then error({code = 42}) end
  string.gsub("a", ".", function() fail(depth - 1) end)
end

local total = 0
for depth = 0, 30 do
  local ok, problem = pcall(fail, depth)
  total = total + (ok and 0 or problem.code)
end
total = total + #select(2, pcall(table.sort, {3, 2, 1}, function() error("order", 0) end))
total = total + #select(2, load("this is not Lua"))

local producer = coroutine.wrap(function()
  for i = 1, 200 do pcall(function() coroutine.yield(i); error("after") end) end
end)
for _ = 1, 200 do total = total + producer() end
print(total, coroutine.resume(coroutine.create(function() return nil + 1 end)) == false)
