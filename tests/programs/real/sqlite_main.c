#include <sqlite3.h>
#include <stdio.h>

static const char SCRIPT[] =
    "create table t(id integer primary key, name text, score real);"
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)"
    "  insert into t select i, printf('name%d', i * 7919 % 1000), i * 0.25 from n;"
    "create index by_name on t(name);"
    "update t set score = -score where id % 3 = 0;"
    "delete from t where name like '%99';"
    "select name, count(*), sum(score) from t group by name order by 3 desc limit 3;"
    "select count(*) from t a join t b on a.name = b.name where a.id < 200;"
    "select json_group_array(rank) from (select rank() over (order by score) rank from t limit 4);"
    "pragma integrity_check;";

static int print_row(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++)
    printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
  return 0;
}

int main(void) {
  sqlite3 *database = NULL;
  return sqlite3_open(":memory:", &database) ||
         sqlite3_exec(database, SCRIPT, print_row, NULL, NULL) || sqlite3_close(database);
}
