// PageRank with OpenMP, on a random graph in which a few nodes have most of the edges.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEGREE = 16, ROUNDS = 10 };

struct graph {
  int nodes;
  int *starts, *sources, *degrees;
};

static uint32_t scramble(uint64_t value) {
  value = (value + 1) * 0x9e3779b97f4a7c15U;
  return (uint32_t)(((value ^ (value >> 29)) * 0xbf58476d1ce4e5b9U) >> 32);
}

static int target(int edge, int nodes) {
  return (int)((scramble(edge) % nodes) * (uint64_t)(scramble(~edge) % nodes) / nodes);
}

static void connect_nodes(const struct graph *graph) {
  const int nodes = graph->nodes;
  for (int edge = 0; edge < nodes * DEGREE; edge++)
    graph->starts[target(edge, nodes)]++;
  for (int node = 0; node < nodes; node++)
    graph->starts[node + 1] += graph->starts[node];
  for (int edge = 0; edge < nodes * DEGREE; edge++) {
    const int source = (int)(scramble(edge + 7) % nodes);
    graph->sources[--graph->starts[target(edge, nodes)]] = source;
    graph->degrees[source]++;
  }
}

static double pull(const struct graph *graph, float *ranks, float *shares) {
  double change = 0;
#pragma omp parallel for
  for (int node = 0; node < graph->nodes; node++)
    shares[node] = ranks[node] / (float)(graph->degrees[node] + 1);
#pragma omp parallel for reduction(+ : change) schedule(dynamic, 1024)
  for (int node = 0; node < graph->nodes; node++) {
    float sum = 0;
    for (int edge = graph->starts[node]; edge < graph->starts[node + 1]; edge++)
      sum += shares[graph->sources[edge]];
    const float rank = 0.15F + 0.85F * sum;
    change += fabsf(rank - ranks[node]);
    ranks[node] = rank;
  }
  return change;
}

int main(int count, char **arguments) {
  const int nodes = count > 1 ? atoi(arguments[1]) : 4096;
  int *numbers = calloc(((size_t)nodes * (DEGREE + 2)) + 1, sizeof(int));
  float *ranks = calloc(2 * (size_t)nodes, sizeof(float));
  double change = 0;
  if (numbers && ranks) {
    const struct graph graph = {nodes, numbers, numbers + (2 * (size_t)nodes) + 1,
                                numbers + nodes + 1};
    connect_nodes(&graph);
    for (int round = 0; round < ROUNDS; round++)
      change = pull(&graph, ranks, ranks + nodes);
  }
  free(numbers);
  free(ranks);
  return printf("%.0f\n", change) < 0;
}
