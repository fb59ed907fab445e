"""The only code that knows how counts sit in an AnnData.

``keys`` names the slots, and ``finding`` gathers them as ``counts``, which cuts blocks of sites
from any ``storage`` and ``checks`` them. ``sites`` and ``regions`` deal with coordinates,
``annotations`` reads ``obs`` and ``var``, and ``outputs`` builds new AnnData objects.
"""
