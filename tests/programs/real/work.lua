-- Calls, tables, sorting, strings and floating point, `rounds` times over.
local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end

local total = 0
for _ = 1, tonumber(rounds) do
  local numbers, words, keyed = {}, {}, {}
  for i = 1, 20000 do numbers[i] = i * 7919 % 10007; keyed["k" .. i] = i end
  table.sort(numbers)
  for i = 1, 5000 do words[i] = string.format("%d:%s", i, math.sqrt(i)) end
  for digits in table.concat(words, ","):gmatch("%d+") do total = total + #digits end
  total = total + fib(22) + numbers[100] + keyed.k77
end
print(total)
