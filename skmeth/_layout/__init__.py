"""The only code that knows how counts sit in an AnnData.

``keys`` names the slots, ``counts`` finds them, ``storage`` and ``checks`` cut sound blocks of
sites from them, ``blocks`` runs work over those,
``sites`` and ``regions`` deal with coordinates, ``annotations`` reads ``obs`` and ``var``,
and ``outputs`` builds new AnnData objects.
"""
