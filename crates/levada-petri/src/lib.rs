//! Stochastic Petri nets, and the DS3 logic over them.
