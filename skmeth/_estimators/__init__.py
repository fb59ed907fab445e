"""The estimators: each learns a few global parameters, then scores blocks of sites."""
