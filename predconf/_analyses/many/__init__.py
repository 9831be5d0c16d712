"""This package draws the conclusions of many predictions from one corrected confound model.

They are the columns of a screen, or the regions of a map. A "probe" is one of them, or the mean of
several, which is fitted as an ordinary analysis so that the checks can run on it.

The "findings" of a table are its rows that are significant after a correction for multiplicity. The
"prescreen" gives many predictions a rough p-value for following a shape, and the "suspects" are the
probes that it picks. The "shared basis" is a set of columns, made from the confounds, that is added
to the model of every prediction where a shape has no name.
"""
