from ctlung.io.dicom.gdcm_import import import_gdcm

# Before any module here imports pydicom, which imports GDCM unguarded.
import_gdcm()
