#pragma once

#include <cstdint>
#include <vector>

namespace orrery::spot {

struct Interval {
  double low = 0;
  double high = 0;
};

// The mean and spread of a sample, by Welford's method. The same order of calls gives the same bits.
class Moments {
 public:
  void Add(double value);
  void Merge(const Moments& other);

  double mean() const { return mean_; }
  // Student's 95% interval of the mean. Needs two values or more.
  Interval Confidence() const;

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // of the distances from the mean
};

// Wilson's 95% interval of a probability, which stays honest at 0 and 1.
Interval ChanceConfidence(int64_t successes, int64_t trials);

// By nearest rank. Reorders `values`, which must not be empty.
double Percentile(std::vector<double>& values, int percent);

// Daly's estimate (2006) of the work between checkpoints that finishes soonest, given the time to save one and the
// mean time between failures, all in one unit.
double DalyInterval(double save, double mean_time_between_failures);

}  // namespace orrery::spot
